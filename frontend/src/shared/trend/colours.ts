// The colours of look.css, for a canvas.

export const [BLUE, PALE_BLUE, VIOLET, PALE_VIOLET] = ["#1f66b0", "#1f66b033", "#7a55b3", "#7a55b32e"];
export const [INK, RED, AMBER, GREY] = ["#1c2530", "#c0362c", "#d9822b", "#8a94a0"];
