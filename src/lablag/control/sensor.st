(* Soft sensor for {{ sensor.target | comment }}, written by lablag {{ version }}. Call it once every {{ sensor.period_s | real }} s.
   {{ found.verdict | wordwrap(110, wrapstring="\n   ") }}
   That is from a forward backtest on {{ found.results_scored }} results. *)
{% for condition in found.conditions %}
(* It holds only while {{ condition | comment }}. Otherwise, clear the Ok inputs. *)
{% endfor %}
FUNCTION_BLOCK {{ block }}
VAR_INPUT
{% for name, term in inputs %}
    {{ name }} : REAL; (* {{ term.label | comment }}{% if term.level is not none %}: 1.0, or else 0.0{% elif term.unit %}, in {{ term.unit | comment }}{% endif %} *)
    Ok{{ loop.index }} : BOOL := TRUE; (* its quality is good *)
{% endfor %}
    LabValue : REAL;
    LabAge : REAL; (* seconds since its sample was taken *)
    LabNew : BOOL; (* TRUE for one call, for each result *)
END_VAR
VAR_OUTPUT
    Estimate : REAL := {{ sensor.estimate(sensor.intercept + sensor.bias) | real }}; (* held while the status is bad *)
    Status : INT := 2; (* 0 good, 1 uncertain, 2 bad *)
    Bias : REAL := {{ sensor.bias | real }};
END_VAR
VAR
{% for name, term in inputs %}
{% set n = loop.index %}
    Last{{ n }} : REAL;
    Held{{ n }} : REAL := {{ term.centre | real }};
    Filtered{{ n }} : REAL;
    Line{{ n }} : ARRAY[0..{{ term.dead_time }}] OF REAL; (* departures from the centre, over the dead time *)
    Slot{{ n }}, Repeats{{ n }}, Failed{{ n }} : INT;
    Seen{{ n }}, Jumped{{ n }}, Started{{ n }} : BOOL;
{% endfor %}
    Models : ARRAY[0..{{ sensor.memory - 1 }}] OF REAL; (* the estimate without its bias, at each earlier call *)
    Sound : ARRAY[0..{{ sensor.memory - 1 }}] OF BOOL; (* and whether its status was good *)
    Newest, Place, Worst : INT;
    Model : REAL;
    Good : BOOL;
END_VAR

Model := {{ sensor.intercept | real }};
Worst := 0;
{% for name, term in inputs %}
{% set n = loop.index %}

(* {{ term.label | comment }}: checks, dead time, filter and gain *)
Good := Ok{{ n }} AND ({{ name }} >= {{ term.low | real }}) AND ({{ name }} <= {{ term.high | real }});
IF Good THEN
    IF Seen{{ n }} AND ({{ name }} = Last{{ n }}) THEN
        Repeats{{ n }} := MIN(Repeats{{ n }} + 1, {{ term.frozen_after }});
    ELSE
        Repeats{{ n }} := 0;
    END_IF;
    Jumped{{ n }} := Seen{{ n }} AND (ABS({{ name }} - Last{{ n }}) > {{ term.jump | real }}) AND (NOT Jumped{{ n }});
    Last{{ n }} := {{ name }};
    Seen{{ n }} := TRUE;
    Good := {% if term.frozen_after %}(Repeats{{ n }} < {{ term.frozen_after }}) AND {% endif %}(NOT Jumped{{ n }});
END_IF;
IF Good THEN
    Held{{ n }} := {{ name }};
    Failed{{ n }} := 0;
    IF NOT Started{{ n }} THEN
        Started{{ n }} := TRUE;
        Filtered{{ n }} := Held{{ n }} - ({{ term.centre | real }});
        FOR Place := 0 TO {{ term.dead_time }} DO
            Line{{ n }}[Place] := Filtered{{ n }};
        END_FOR;
    END_IF;
ELSE
    Failed{{ n }} := MIN(Failed{{ n }} + 1, {{ sensor.longest_hold + 1 }});
END_IF;
Worst := MAX(Worst, Failed{{ n }});
Line{{ n }}[Slot{{ n }}] := Held{{ n }} - ({{ term.centre | real }});
Slot{{ n }} := (Slot{{ n }} + 1) MOD {{ term.dead_time + 1 }};
Filtered{{ n }} := Filtered{{ n }} + {{ term.smoothing | real }} * (Line{{ n }}[Slot{{ n }}] - Filtered{{ n }});
Model := Model + ({{ term.gain | real }}) * Filtered{{ n }};
{% endfor %}

IF Worst > {{ sensor.longest_hold }} THEN
    Status := 2;
ELSIF Worst > 0 THEN
    Status := 1;
ELSE
    Status := 0;
END_IF;

(* The bias update compares a result with the model as it stood at the last call before the sample was taken. *)
Newest := (Newest + 1) MOD {{ sensor.memory }};
Models[Newest] := Model;
Sound[Newest] := Status = 0;
IF LabNew AND (ABS(LabValue) < 1.0E+30) AND (LabAge >= 0.0) AND (LabAge <= {{ ((sensor.memory - 1) * sensor.period_s) | real }}) THEN
    Place := (Newest + {{ sensor.memory }} - REAL_TO_INT(LabAge / {{ sensor.period_s | real }} + 0.499)) MOD {{ sensor.memory }};
    IF Sound[Place] THEN
        Bias := Bias + {{ sensor.bias_share | real }} * LIMIT({{ (-sensor.most_error) | real }}, {% if sensor.logged %}LN(MAX(LabValue, {{ sensor.low | real }})){% else %}LabValue{% endif %} - Models[Place] - Bias, {{ sensor.most_error | real }});
    END_IF;
END_IF;

IF Status < 2 THEN
{% if sensor.logged %}
    Estimate := EXP(LIMIT(LN({{ sensor.low | real }}), Model + Bias, LN({{ sensor.high | real }})));
{% else %}
    Estimate := LIMIT({{ sensor.low | real }}, Model + Bias, {{ sensor.high | real }});
{% endif %}
END_IF;
END_FUNCTION_BLOCK
