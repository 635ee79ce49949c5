() => {
  // The part of page_checks.py that runs in the browser. It gives the list of faults.
  const SLACK = 1.5, LEAST_PLOT_WIDTH = 140, LEAST_PLOT_HEIGHT = 30, LEAST_FONT = 7; // pixels
  const A4_WIDTH = (210 - 2 * 12) * 96 / 25.4; // within margins of 12 mm
  const faults = new Set();
  const within = (root, selector) => [...root.querySelectorAll(selector)].filter((one) => one.checkVisibility({visibilityProperty: true}));
  const boxOf = (one) => one.getBoundingClientRect();
  const textOf = (one) => [...one.childNodes].filter((part) => part.nodeName !== "title").map((part) => part.textContent).join(" ").trim();
  const quoted = (one) => `"${textOf(one).slice(0, 60)}"`;
  const isPrinted = matchMedia("print").matches;
  const pageWidth = isPrinted ? A4_WIDTH : document.documentElement.clientWidth;

  /** Whether a box that lies in `parent` is cut by the page's edge, or by an element around it. */
  function isClipped(box, parent) {
    if (box.left + scrollX < -SLACK || box.right + scrollX > pageWidth + SLACK) return true;
    for (let around = parent, scrolls = false; around && around !== document.body; around = around.parentElement) {
      const style = getComputedStyle(around);
      if (style.overflowX === "visible" || (around instanceof SVGElement && around.tagName !== "svg")) continue;
      if (style.textOverflow === "ellipsis" || style.webkitLineClamp !== "none") return false;
      const edge = boxOf(around);
      if (edge.width <= 1) return false; // text for screen readers alone
      if (box.left < edge.left - SLACK || box.right > edge.right + SLACK) return true;
      scrolls ||= !isPrinted && ["auto", "scroll"].includes(style.overflowY);
      if (!scrolls && (box.top < edge.top - 2 * SLACK || box.bottom > edge.bottom + 2 * SLACK)) return true;
      if (around.matches(":modal")) break; // it lies over the page, so what holds it cannot cut it
    }
    return false;
  }

  /** The corners of a label's ink, which may be turned. A line's box is taller than its letters. */
  function corners(label) {
    const {x, y, width, height} = label.getBBox(), spare = 0.15 * parseFloat(getComputedStyle(label).fontSize);
    const [top, bottom] = [y + spare, y + height - spare], matrix = label.getScreenCTM();
    return [[x, top], [x + width, top], [x + width, bottom], [x, bottom]].map((point) => new DOMPoint(...point).matrixTransform(matrix));
  }

  /** Whether two rectangles meet: they do unless the direction of one of their sides separates them. */
  function meet(one, other) {
    return [one, other].flatMap((shape) => [[shape[0], shape[1]], [shape[1], shape[2]]]).every(([from, to]) => {
      const [a, b] = [one, other].map((shape) => shape.map((point) => point.x * (to.x - from.x) + point.y * (to.y - from.y)));
      return Math.max(...a) > Math.min(...b) && Math.max(...b) > Math.min(...a);
    });
  }

  const boxesMeet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > SLACK && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > SLACK;
  const pairs = (some) => some.flatMap((one, at) => some.slice(at + 1).map((other) => [one, other]));
  const labelsOf = (root, selector = "text") => within(root, selector).filter((label) => textOf(label) && boxOf(label).width && !label.closest(".hoverlayer"));

  function checkText() {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = document.createRange();
    while (walker.nextNode()) {
      const node = walker.currentNode, parent = node.parentElement;
      if (!node.data.trim() || parent.closest("svg, .modebar") || !parent.checkVisibility({visibilityProperty: true})) continue;
      range.selectNodeContents(node);
      const box = boxOf(range), cell = parent.closest("td, th");
      if (box.width && isClipped(box, parent)) faults.add(`clipped: the text ${quoted(parent)}`);
      if (cell && box.right > boxOf(cell).right + SLACK) faults.add(`overlapping: ${quoted(parent)} runs out of its cell`);
    }
  }

  function checkLabels(drawing) {
    const labels = labelsOf(drawing).map((label) => ({label, box: boxOf(label), shape: corners(label)}));
    for (const {label, box} of labels) {
      if (isClipped(box, label.parentElement)) faults.add(`clipped: the label ${quoted(label)}`);
      const {a, b} = label.getScreenCTM();
      if (Math.hypot(a, b) * parseFloat(getComputedStyle(label).fontSize) < LEAST_FONT) faults.add(`shrunken: the label ${quoted(label)}`);
    }
    for (const [one, other] of pairs(labels)) {
      if (boxesMeet(one.box, other.box) && meet(one.shape, other.shape)) faults.add(`overlapping: ${quoted(one.label)} and ${quoted(other.label)}`);
    }
    // In a drawing of our own a name may come twice, so its tooltip says whether two labels should differ.
    const wholeName = ({label}) => label.querySelector("title")?.textContent;
    for (const [one, other] of pairs(labels.filter(wholeName))) {
      if (textOf(one.label) === textOf(other.label) && wholeName(one) !== wholeName(other)) faults.add(`identical: ${quoted(one.label)}`);
    }
  }

  function checkPlot(plot, number) {
    const name = `plot ${number + 1}`, area = plot.querySelector(".nsewdrag");
    if (isClipped(boxOf(plot.querySelector(".main-svg")), plot)) faults.add(`clipped: ${name}`);
    const leastWidth = LEAST_PLOT_WIDTH / (plot.querySelector(".textpoint") ? 2 : 1); // a graph's names are its data too
    if (area && (boxOf(area).width < leastWidth || boxOf(area).height < LEAST_PLOT_HEIGHT)) {
      faults.add(`shrunken: ${name} has ${Math.round(boxOf(area).width)} by ${Math.round(boxOf(area).height)} px for its data`);
    }
    if (plot.querySelector(".legend .scrollbar")?.getAttribute("height") > 0) faults.add(`clipped: the legend of ${name} scrolls`);
    const legend = plot.querySelector(".legend"), placed = plot.layout.legend;
    if (legend && area && placed?.y >= 1 && placed.yanchor === "bottom" && boxesMeet(boxOf(legend), boxOf(area))) {
      faults.add(`covered: the legend of ${name} has slipped over its data`);
    }
    // The hours on an axis of time come round again each day.
    const groups = [".ytick text", ".legendtext", ".textpoint text", ...(plot.layout.xaxis?.type === "date" ? [] : [".xtick text"])];
    for (const [one, other] of groups.flatMap((group) => pairs(labelsOf(plot, group)))) {
      if (textOf(one) === textOf(other)) faults.add(`identical: ${quoted(one)} twice in ${name}`);
    }
    for (const tools of within(plot, ".modebar-group")) {
      if ([...within(plot, ".legend"), ...labelsOf(plot)].some((one) => boxesMeet(boxOf(tools), boxOf(one)))) faults.add(`covered: the toolbar of ${name} hides text`);
    }
    checkLabels(plot);
  }

  checkText();
  within(document, ".js-plotly-plot").filter((plot) => plot.querySelector(".main-svg")).forEach(checkPlot);
  within(document, "svg").filter((svg) => !svg.closest(".js-plotly-plot, #js-plotly-tester")).forEach(checkLabels);
  if (within(document, ".plot").some((plot) => !plot.querySelector(".main-svg"))) faults.add("undrawn: a figure has no plot");
  return [...faults];
}
