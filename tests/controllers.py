"""Compile an exported block and call it, as a controller would: C by gcc, and Structured Text by matiec.

No free compiler knows the Siemens or Rockwell dialect, so `as_c` respells those word for word as C.
"""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not on the PATH")
needs_matiec = pytest.mark.skipif(not shutil.which("iec2c"), reason="matiec's iec2c is not on the PATH")
OUTPUTS = ["Estimate", "Lower", "Upper", "Bias", "Status", "Reasons", "LabUse", "Heartbeat"]
TYPES = {"BOOL": "int", "INT": "short", "DINT": "int", "REAL": "float", "LREAL": "double"}
WORDS = [
    (r"\(\*.*?\*\)|//[^\n]*|#|IN[12] := ", ""),
    (r" = ", " == "),
    (r"FOR (\w+) := (.*?) TO (.*?) DO", r"for (\1 = \2; \1 <= \3; \1++) {"),
    (r"\(([\w.]+|\([^()]*\)) \*\* ", r"pow(\1, "),
    (r"\bELSIF\b", "} else if ("),
    (r"\bIF\b", "if ("),
    (r"\bWHILE\b", "while ("),
    (r"\b(THEN|DO)\b", ") {"),
    (r"\bELSE\b", "} else {"),
    (r"END_(IF|FOR|WHILE);", "}"),
    (":=", "="),
    ("<>", "!="),
]
MACROS = (
    "AND &&,OR ||,NOT !,MOD %,TRUE 1,FALSE 0,ABS fabs,SQRT sqrt,LN log,EXP exp,EXPT pow,MIN fmin,MAX fmax,"
    "REAL_TO_LREAL (double),LREAL_TO_REAL (float),DINT_TO_INT (short)"
)
DRIVER = """
#include <stdio.h>
#include <string.h>
int main(void) {{
    double in[{count} + 1];
    {start}
    while (fread(in, sizeof in, 1, stdin)) {{
        if (in[{count}]) {{ {restart} }}
        {inputs}
        {scan}
        double out[] = {{ {outputs} }};
        fwrite(out, sizeof out, 1, stdout);
    }}
}}
"""


def declared(code):
    """Each variable of Structured Text, SCL or L5X: whether it is retained, its name, type, size and first values."""
    if code.startswith("<?xml"):
        tags = (one for one in ElementTree.fromstring(code).iter() if one.tag in ("Parameter", "LocalTag"))
        return [
            (
                True,
                one.get("Name"),
                one.get("DataType"),
                one.get("Dimensions"),
                ", ".join(value.get("Value") for value in one.iter() if value.get("Value")),
            )
            for one in tags
        ]
    plain = re.sub(WORDS[0][0], "", code, flags=re.DOTALL)
    line = r"(\w+) : (?:array\[0\.\.(\d+)\] of )?(\w+)(?: := \[?([^;\]]*)\]?)?;"
    return [
        ("RETAIN" in section, name, kind, last and str(int(last) + 1), values)
        for section, body in re.findall(r"\b(VAR\w*(?: RETAIN)?)(.*?)END_VAR", plain, re.DOTALL)
        for name, last, kind, values in re.findall(line, body, re.IGNORECASE)
    ]


def as_c(code):
    """The block as global variables and a function `scan`, with a `restart` that loses all that is not retained."""
    if code.startswith("<?xml"):
        body = "\n".join(line.text or "" for line in ElementTree.fromstring(code).iter("Line"))
    else:
        body = code.rpartition("END_VAR")[2].replace("BEGIN\n", "").replace("END_FUNCTION_BLOCK", "")
    for word, spelling in WORDS:
        body = re.sub(word, spelling, body)
    lines, losses = ["#include <math.h>", "#include <string.h>", *(f"#define {one}" for one in MACROS.split(","))], ""
    for is_retained, name, kind, size, values in declared(code):
        shape = f"[{size}]" if size else ""
        lines += [f"static {TYPES[kind]} {one}{shape} = {{{values or 0}}};" for one in (name, f"first_{name}")]
        losses += "" if is_retained else f"memcpy(&{name}, &first_{name}, sizeof {name});"
    return "\n".join([*lines, f"void restart(void) {{{losses}}}", f"void scan(void) {{{body}}}"])


def by_gcc(code, folder):
    name = re.search(r"void (\w+)_init", code)[1]
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsanitize=bounds,float-divide-by-zero"]
    return flags, {
        "source": f"{code}\nstatic {name} block, saved;",
        "start": f"{name}_init(&block);",
        "restart": f"saved = block; {name}_init(&block); block.retained = saved.retained;",
        "scan": f"{name}_scan(&block);",
        "pin": "block.{}".format,
    }


def by_matiec(code, folder):
    name, home = re.search(r"FUNCTION_BLOCK (\w+)", code)[1].upper(), Path(shutil.which("iec2c")).resolve().parent
    (folder / "block.st").write_text(code)
    run("iec2c", "-I", home / "lib", "-T", folder, folder / "block.st")
    kept = "".join(f"block.{one[1].upper()} = saved.{one[1].upper()};" for one in declared(code) if one[0])
    includes = "".join(f'#include "{one}"\n' for one in ("iec_std_lib.h", "accessor.h", "POUS.h", "POUS.c"))
    # Its newer releases name the type otherwise, and leave mathematics to the runtime.
    kind = re.search(rf"{name}_init__\((\w+)", (folder / "POUS.c").read_text())[1]
    functions = [f"-Diec_lib_{one}={one}" for one in ("pow", "sqrt", "log", "exp")]
    return ["-w", *functions, "-I", home / "lib" / "C", "-I", folder], {
        "source": f"{includes}TIME __CURRENT_TIME; BOOL __DEBUG; static {kind} block, saved;",
        "start": f"{name}_init__(&block, 0);",
        "restart": f"saved = block; memset(&block, 0, sizeof block); {name}_init__(&block, 0); {kept}",
        "scan": f"{name}_body__(&block);",
        "pin": lambda pin: f"block.{pin.upper()}.value",
    }


def by_respelling(code, folder):
    parts = {"source": as_c(code), "start": "", "restart": "restart();", "scan": "scan();", "pin": str}
    return ["-w", "-fsanitize=bounds"], parts


CONTROLLERS = {"c": ("c", by_gcc), "matiec": ("iec", by_matiec)}
CONTROLLERS |= {dialect: (dialect, by_respelling) for dialect in ("iec", "siemens", "rockwell")}
EVERY_CONTROLLER = [pytest.param(name, marks=needs_matiec if name == "matiec" else ()) for name in CONTROLLERS]


def run(*words, given=None):
    done = subprocess.run(list(map(str, words)), input=given, capture_output=True)
    assert done.returncode == 0 and b"runtime error" not in done.stderr, done.stderr.decode()[:3000]
    return done.stdout


_PROGRAMS = {}


def compiled(source, flags, folder):
    """The program that gcc makes. Tests that call the same block share it."""
    if (key := (source, *flags)) not in _PROGRAMS:
        program = folder / f"block{len(_PROGRAMS)}"
        program.with_suffix(".c").write_text(source)
        run("gcc", *flags, "-o", program, program.with_suffix(".c"), "-lm")
        _PROGRAMS[key] = program
    return _PROGRAMS[key]


def call_block(compact, controller, calls, folder):
    """Call a new block once for each row of input pins. Power is lost before a row with `Restart`."""
    dialect, build = CONTROLLERS[controller]
    flags, parts = build(compact.code(dialect), folder)
    pins, pin = [name for name in calls if name != "Restart"], parts.pop("pin")
    inputs = "".join(f"{pin(name)} = in[{place}];" for place, name in enumerate(pins))
    driver = DRIVER.format(count=len(pins), inputs=inputs, outputs=", ".join(map(pin, OUTPUTS)), **parts)
    program = compiled(parts["source"] + driver, flags, folder)
    table = calls.reindex(columns=[*pins, "Restart"], fill_value=0).to_numpy(float)
    shown = np.frombuffer(run(program, given=table.tobytes()))
    return pd.DataFrame(shown.reshape(len(calls), -1), calls.index, OUTPUTS)


def calls_for(compact, process, lab):
    """A call at each row of `process`. Each row of `lab` comes with the call at its `reported` time."""
    calls = pd.DataFrame({"Clock": process.index.as_unit("ns").asi8 / 1e9}, process.index)
    names = re.findall(r"^    (In\d+\w*) : REAL", compact.code(), re.MULTILINE)
    for number, (name, term) in enumerate(zip(names, compact.terms, strict=True), 1):
        column = process[term.tag]
        calls[name] = column.fillna(0.0) if term.level is None else 1.0 * (column == term.level)
        calls[f"Ok{number}"] = 1.0 * column.notna()
    values, ages = lab[compact.target].to_numpy(), (lab.reported - lab.index).dt.total_seconds().to_numpy()
    pins = {"LabValue": np.nan_to_num(values), "LabAge": ages, "LabNew": 1.0, "LabVoid": 1.0 * np.isnan(values)}
    return calls.join(pd.DataFrame(pins, lab.reported)).fillna(0.0)
