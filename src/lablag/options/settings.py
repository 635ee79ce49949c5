"""Every option of a sensor, with its type, its default and, as its docstring, its help.

The command line, settings files, the JSON schema, the manual's tables and `SoftSensor`'s signature all follow from
these declarations. After changing one, run `python scripts/generate_options.py`.
"""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from lablag._utils.errors import InputError, suggest
from lablag.flowsheet.description import Flowsheet
from lablag.options.declaration import Option, OptionGroup, declared_options
from lablag.options.values import (
    Codes,
    Conditions,
    DecimalMark,
    Duration,
    DurationRange,
    GainRange,
    Grades,
    IsoTime,
    NameOrRegressor,
    Names,
    OpenRange,
    PathOrTable,
    Periods,
    PositiveDuration,
    SpectrumSteps,
    TextEncoding,
    UnitChoice,
    Zone,
    as_list,
    by_target,
)

if TYPE_CHECKING:
    from lablag.timeline.formulas import Formula

FLOWSHEET_METHOD, COMPACT_METHOD = "locgnn", "compact"
_NOT_FOR_DUTIES = [
    "tags",
    "exclude",
    "include",
    "select",
    "lab_inputs",
    "signs",
    "gains",
    "dead_times",
    "derived",
    "grades",
]
_NOT_FOR_DUTIES += ["sample_window", "sample_time_error", "spectrum", "spectrum_preprocessing"]
_ONLY_FOR_NUMBERS = ["limits", "specification", "analyzer", "lab_error", "target_transform"]
_NOT_FOR_DUTIES += [*_ONLY_FOR_NUMBERS[2:], "analyzer_delay"]

_NOT_FOR_BATCHES = ("flowsheet", "analyzer", "ahead", "grades", "signs", "gains", "lab_inputs")
_WAYS_TO_BATCHES = ("batch_table", "batch_when", "batch_per_file")

_sensor = partial(Option, OptionGroup.SENSOR)
_data = partial(Option, OptionGroup.DATA)
_selection = partial(Option, OptionGroup.SELECTION)
_knowledge = partial(Option, OptionGroup.KNOWLEDGE)
_measurement = partial(Option, OptionGroup.MEASUREMENT)
_reading = partial(Option, OptionGroup.READING)


class ReadingOptions(BaseModel):
    """The options that say how files are read."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True)

    period: Annotated[PositiveDuration | None, _data("DURATION", example="5min")] = None
    """Gather readings into one step each period, or space rows that have no times."""

    timezone: Annotated[Zone | None, _reading("ZONE")] = None
    """The zone of stamps that have none, and of the output, such as Europe/Berlin."""

    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, _reading("dmy|mdy|ymd")] = None
    """How to read dates such as 01/02/24, if the files do not show it.

    A file that cannot be in that order is refused.
    """

    averages_stamped: Annotated[Literal["start", "end"], _reading("start|end")] = "end"
    """Where process averages are stamped. Those stamped at their start move to their end."""

    decimal: Annotated[DecimalMark | None, _reading("point|comma", accepts='Literal["point", "comma", ".", ","]')] = (
        None
    )
    """The decimal mark, if the files do not show it."""

    missing: Annotated[Codes, _reading("CODE", example="-200")] = []
    """A number or word that means no value. With 'none', none is guessed."""

    good_quality: Annotated[Codes, _reading("CODE")] = []
    """What a quality column shows for a good reading."""

    below_limit: Annotated[Literal["half", "limit", "zero", "missing"], _reading("half|limit|zero|missing")] = "half"
    """What a result such as <0.5 counts as."""

    repeats: Annotated[Literal["mean", "last"] | None, _reading("mean|last")] = None
    """What to make of values that share a stamp and disagree."""

    not_interpolated: Annotated[Names, _reading("NAME")] = []
    """A tag or target whose values were measured, though they lie on straight lines."""

    encoding: Annotated[TextEncoding | None, _reading("NAME")] = None
    """The encoding of text files, such as cp1250, if names come out garbled."""

    sheet: Annotated[Codes, _reading("NAME", unset="all that hold a table")] = []
    """A sheet of the process workbooks to read."""

    lab_sheet: Annotated[Codes, _reading("NAME", unset="all that hold a table")] = []
    """A sheet of the lab workbooks to read."""

    header: Annotated[NonNegativeInt | None, _reading("LINE")] = None
    """The line or row of names in process files, or 0 if there is none."""

    lab_header: Annotated[NonNegativeInt | None, _reading("LINE")] = None
    """The line or row of names in lab files, or 0 if there is none."""

    time_column: Annotated[str | None, _reading("NAME")] = None
    """The column of times."""

    report_column: Annotated[str | None, _reading("NAME")] = None
    """The lab file's column of report times."""

    tag_column: Annotated[str | None, _reading("NAME")] = None
    """A long table's column of tags or analyses."""

    value_column: Annotated[str | None, _reading("NAME")] = None
    """A long table's column of values."""

    quality_column: Annotated[str | None, _reading("NAME")] = None
    """The column of qualities."""

    sample_point: Annotated[str | None, _reading("NAME")] = None
    """Read only this sample point of a lab table."""

    unit: Annotated[UnitChoice | None, _reading("COLUMN=VALUE", example="reactor=R1")] = None
    """Read only one of several parallel units: the rows and results with this value in this column."""

    @property
    def batch_column(self) -> str | None:
        """The column that names the batches, if they have names. Only a sensor's options have batches."""
        return None

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        """Check a user's options, and raise an `InputError` that names the first fault."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                raise InputError(f"There is no option {name!r}. {suggest(name, cls.model_fields)}") from None
            if first["type"] == "missing":
                raise InputError(f"The option {name!r} is needed. Give it as --{name} or in the settings.") from None
            raise InputError(
                f"{f'Option {name!r}' if name else 'Options'}: {first['msg'].removeprefix('Value error, ')}."
            ) from None


class Settings(ReadingOptions):
    """All the options of a sensor, checked and in their standard form."""

    target: Annotated[Names, Field(min_length=1), _sensor("NAME")]
    """The quality to estimate."""

    lab_delay: Annotated[Duration | None, _sensor("DURATION")] = None
    """The time from sample to report, such as 2h.

    It is needed wherever the lab file gives no report time.
    """

    method: Annotated[NameOrRegressor, _sensor("NAME")] = "auto"
    """The kind of model.

    See [Methods](methods.md). In Python it may also be [a regressor of your own](own-models.md).
    """

    model: Annotated[
        dict[str, JsonValue],
        WithJsonSchema({"type": "object", "additionalProperties": {}}),
        _sensor("NAME=VALUE", in_python='{"alpha": 0.1}', example="preset=paper-debutanizer"),
    ] = {}
    """A setting of the method's model.

    `auto` takes none.
    """

    lab_inputs: Annotated[bool | None, _sensor(unset="if that helps")] = None
    """Give a model with a bias update the latest results too."""

    ahead: Annotated[PositiveDuration | None, _sensor("DURATION", example="1h")] = None
    """Also forecast the target this long after each step, such as 1h.

    See [Looking ahead](ahead.md).
    """

    tags: Annotated[Names, _data("NAME", flag="--tag")] = []
    """Use only the tags so named."""

    exclude: Annotated[Names, _data("NAME")] = []
    """Leave a tag out."""

    include: Annotated[Names, _selection("NAME")] = []
    """Keep a tag, whatever selection says.

    It is kept even if it looks like [a leak](engine.md#leaks).
    """

    select: Annotated[bool | None, _selection(unset="if that helps")] = None
    """Use only the tags that selection finds.

    [A trial](selection.md#in-fit) shows whether it does.
    """

    max_dead_time: Annotated[Duration | None, _selection("DURATION", unset="20,000 steps")] = None
    """How far back to search for dead times.

    It is never more than a third of the record. Unless this is given, selection's own search goes back 60 steps or 4
    hours, and only [strong causes](knowledge.md#long-dead-times) are found beyond that.
    """

    max_tags: Annotated[int | None, Field(ge=1, le=100), _selection("N", unset="30, or 8 for compact")] = None
    """The most tags that selection picks."""

    false_discovery_rate: Annotated[float, Field(gt=0, lt=1), _selection("SHARE")] = 0.01
    """The share of selected tags that may be there by chance."""

    skip: Annotated[Periods, _data("[NAME=]START..END", example="2024-03-01..2024-03-05")] = []
    """Leave a period out of the fit: all of it, or after NAME= only one tag's readings or one target's results.

    Both ends count, and may have a time of day. A lone time is that instant, and a lone date that day. See
    [leaving data out](engine.md#leaving-data-out).
    """

    train_until: Annotated[IsoTime | None, _data("TIME", example="2024-09-30", accepts="str | date")] = None
    """Learn only from what was known by this time, and leave later data unseen for predict and audit.

    A date means the end of that day. `refit` ignores it.
    """

    keep_when: Annotated[Conditions, _data("CONDITION")] = []
    """Use only steps where a condition holds, such as 'feed > 80'.

    Write a tag, one of `< <= > >= == !=`, and a number or a category's word. All conditions must hold. The sensor keeps
    them: later steps that fail are `bad`, with no estimate, and their results are not used. Where the tag has no
    reading, its last one decides.
    """

    batch: Annotated[str | None, _data("COLUMN")] = None
    """The column that names each row's batch.

    See [Batches](batches.md), and [Batches in files](batch-files.md).
    """

    batch_table: Annotated[
        PathOrTable | None,
        WithJsonSchema({"type": ["string", "object"]}),
        _data("FILE", accepts="str | os.PathLike[str] | pd.DataFrame"),
    ] = None
    """A table of batches: each one's name, start and end, and any initial conditions."""

    batch_when: Annotated[Conditions, _data("CONDITION")] = []
    """A batch is each unbroken run in which a condition holds, such as 'level > 5'."""

    batch_per_file: Annotated[bool | None, _data()] = None
    """Each process file is a batch, and is named for it."""

    phase: Annotated[str | None, _data("COLUMN")] = None
    """The column that names the phase of the batch, in words or numbers."""

    sample_window: Annotated[Duration | None, _data("DURATION", example="8h")] = None
    """A composite sample's span, which ends at its stamp."""

    stamped_at: Annotated[Literal["sample", "report"], _data("sample|report")] = "sample"
    """What a result's only stamp marks.

    Most analyzers stamp the report.
    """

    stale_after: Annotated[dict[str, Duration], _data("TAG=DURATION", in_python='{"feed": "1h"}')] = {}
    """How long a tag's reading may be held."""

    frozen_after: Annotated[dict[str, Duration], _data("TAG=DURATION", in_python='{"feed": "3h"}')] = {}
    """How long a tag may repeat one value."""

    valid_range: Annotated[
        dict[str, OpenRange], _data("TAG=LOW:HIGH", in_python='{"feed": (0, 200)}', example="feed=0:200")
    ] = {}
    """The readings that a tag's instrument can truly give. An end that is empty is learned."""

    signs: Annotated[
        dict[str, Literal["+", "-"]],
        _knowledge("TAG=+|-", in_python='{"steam": "-"}', flag="--sign", example="steam=-"),
    ] = {}
    """The sign of a tag's gain.

    With other tags held, a rise in this one never moves the estimate the other way, at any lag. Its effect is then
    linear, and fixed at `fit`. A tag derived from it is another tag, and needs a sign of its own.
    """

    gains: Annotated[
        dict[str, GainRange],
        _knowledge("TAG=LOW:HIGH", in_python='{"steam": (-0.6, -0.4)}', flag="--gain", example="steam=-0.6:-0.4"),
    ] = {}
    """Bounds on a tag's steady gain. One number fixes it.

    It is in the target's units for each of the tag's, and with a `target_transform` holds at the target's median. As
    with a sign, the effect is linear and fixed at `fit`. An end may be empty. `lablag gains` [estimates it](gains.md).
    """

    dead_times: Annotated[
        dict[str, DurationRange],
        _knowledge(
            "TAG=LOW:HIGH", in_python='{"steam": ("20min", "1h")}', flag="--dead-time", example="steam=20min:1h"
        ),
    ] = {}
    """Bounds on a tag's dead time.

    Selection searches only between them. The tag has no effect sooner than the first. Lag bands that start later than
    twice the second are left out, which leaves the response as long again to settle.
    """

    limits: Annotated[
        dict[str, OpenRange], _knowledge("TARGET=LOW:HIGH", in_python='{"C4": (0, None)}', example="C4=0:5")
    ] = {}
    """Clip the estimate and its interval. An end may be empty."""

    specification: Annotated[
        dict[str, OpenRange], _knowledge("TARGET=LOW:HIGH", in_python='{"C4": (None, 1.5)}', example="C4=0:1.5")
    ] = {}
    """The product's specification. An end may be empty.

    Each estimate then has [a probability of being off it](risk.md). It changes no estimate, and may be given later.
    """

    derived: Annotated[
        dict[str, str], _knowledge("NAME=FORMULA", in_python='{"ratio": "steam / feed"}', flag="--derive")
    ] = {}
    """A derived tag, such as ratio=steam/feed.

    It is missing while a tag that it reads has failed.
    """

    grades: Annotated[
        dict[str, Grades],
        _sensor(
            "[TARGET=]A,B,C",
            in_python='["low", "high"]',
            accepts="_GradeList | Mapping[str, _GradeList]",
            by_target=True,
        ),
    ] = {}
    """The target is a grade. These are its grades, lowest first.

    Without a target's name they serve every target. See [graded targets](formats.md#graded-targets).
    """

    analyzer: Annotated[dict[str, str], by_target("string"), _measurement("[TARGET=]TAG", by_target=True)] = {}
    """A tag that measures the target too: often, but late and with a bias.

    See [analyzers](knowledge.md#an-analyzer).
    """

    analyzer_delay: Annotated[
        dict[str, Duration],
        by_target("string", **{"x-format": "duration"}),
        _measurement("[TARGET=]DURATION", unset="learned", example="30min", by_target=True),
    ] = {}
    """The time from the analyzer's sample to its reading."""

    lab_error: Annotated[
        dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]],
        by_target("number"),
        _measurement("[TARGET=]SD", unset="from replicates, if any", example="0.15", by_target=True),
    ] = {}
    """The standard deviation of a lab result about the true value.

    See [the lab's error](knowledge.md#the-labs-error).
    """

    sample_time_error: Annotated[Duration | None, _measurement("DURATION", example="45min")] = None
    """How long before its stamp a sample may have been drawn.

    See [sample times](knowledge.md#uncertain-sample-times).
    """

    target_transform: Annotated[
        dict[str, str],
        by_target("string"),
        _measurement("[TARGET=]log|none|FORMULA", unset="log, if that helps", example="log", by_target=True),
    ] = {}
    """The scale on which to model the target, such as log or 'y ** 1.25'.

    Estimates stay in the target's units. See [transforms](knowledge.md#transforms).
    """

    spectrum: Annotated[Names, _measurement("FIRST..LAST|PATTERN", example="nm900..nm1700")] = []
    """The columns of a spectrum, as a range or a pattern such as 'nir_*'.

    See [spectra](knowledge.md#spectra-and-many-weak-tags).
    """

    spectrum_preprocessing: Annotated[SpectrumSteps, _measurement("snv|derivative|second-derivative")] = []
    """A step that each spectrum goes through, in the order given."""

    relearn: Annotated[bool, _sensor()] = True
    """Relearn a Gaussian process's settings as results arrive.

    See [relearning](knowledge.md#relearning).
    """

    grade_rule: Annotated[Literal["likeliest", "round"], _sensor("likeliest|round")] = "likeliest"
    """How a grade is picked.

    `round` rounds the continuous estimate, as the VMSTMR paper's Eq. 38 does.
    """

    coverage: Annotated[float, Field(ge=0.5, le=0.999), _sensor("SHARE")] = 0.9
    """The share of results that the interval should hold."""

    folds: Annotated[int, Field(ge=1, le=20), _sensor("N")] = 3
    """The number of scored folds in the backtest."""

    seed: Annotated[int, Field(ge=0, lt=2**31), _sensor("N")] = 0
    """The seed of methods that draw at random."""

    flowsheet: Annotated[
        Flowsheet | None,
        WithJsonSchema({"type": ["string", "object"]}),
        _sensor("FILE", accepts="str | os.PathLike[str] | dict[str, Any] | Flowsheet"),
    ] = None
    """Blocks, streams and set points, for locgnn. Its duties are the targets.

    It needs no target or lab. See [Energy](energy.md).
    """

    @model_validator(mode="before")
    @classmethod
    def _values_of_every_target(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Assign each value that was given without a target's name to every target."""
        options, targets = dict(options), as_list(options.get("target"))
        for name in BY_TARGET & options.keys():
            table = dict(options[name]) if isinstance(options[name], dict) else {"": options[name]}
            if "" in table and isinstance(targets, list | tuple):
                table = dict.fromkeys((str(target).strip() for target in targets), table.pop("")) | table
            options[name] = table
        return options

    @model_validator(mode="before")
    @classmethod
    def _one_column_of_batches(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Name the column that the batches come to, wherever they are from."""
        ways = [name for name in _WAYS_TO_BATCHES if options.get(name) is not None]
        ways = [name for name in ways if name == "batch_table" or options[name]]
        if "batch_when" in ways and len(ways) > 1:
            raise ValueError("batches from a condition have no names. Leave out --batch-when, or the table and files")
        return options | {"batch": options.get("batch") or "batch"} if ways else options

    @model_validator(mode="after")
    def _check_against_each_other(self) -> Self:
        """Check that options by target name only targets, and that options which belong together come together."""
        for option in [*sorted(BY_TARGET), "specification"]:
            for name in getattr(self, option).keys() - set(self.target):
                raise ValueError(f"{option!r} names {name!r}, which is no target. {suggest(name, self.target)[:-1]}")
        for option in _ONLY_FOR_NUMBERS:
            for name in self.grades.keys() & getattr(self, option).keys():
                raise ValueError(f"{name!r} is graded, so it takes no {option}")
        if self.ahead is not None and self.grades:
            raise ValueError("a graded target cannot be forecast. Leave out --ahead, or fit that target on its own")
        if self.analyzer_delay and not self.analyzer:
            raise ValueError("an analyzer's delay needs an analyzer. Name its tag with --analyzer")
        if len(set(self.analyzer.values())) < len(self.analyzer):
            raise ValueError("an analyzer measures one target. Write it as TARGET=TAG")
        for tag in set(self.analyzer.values()) & {
            *self.target,
            *self.exclude,
            *self.signs,
            *self.gains,
            *self.dead_times,
        }:
            raise ValueError(f"the analyzer {tag!r} cannot also be a target, be excluded, or have a gain or dead time")
        if self.gains and (len(self.target) > 1 or self.grades):
            raise ValueError("a gain belongs to one target that is a number. Fit each such target on its own")
        for tag in self.gains.keys() & self.signs.keys():
            raise ValueError(
                f"{tag!r} has both a sign and a gain. Give only the gain, such as {tag}=0: for a positive one"
            )
        if self.phase and not self.batch:
            raise ValueError("a phase belongs to a batch. Name the column of batches with --batch")
        for name in (name for name in _NOT_FOR_BATCHES if self.batch and getattr(self, name)):
            raise ValueError(f"{name!r} does not go with batches. Leave it out")
        if self.batch_when and self.keep_when:
            raise ValueError("--keep-when would hide the pauses between batches. Give each condition with --batch-when")
        if self.batch and self.is_compact:
            raise ValueError("a compact sensor cannot follow batches. Choose another method")
        if self.batch and self.batch in (*self.target, *self.exclude, self.phase):
            raise ValueError(f"the column of batches, {self.batch!r}, cannot also be a target, a phase or excluded")
        if self.spectrum_preprocessing and not self.spectrum:
            raise ValueError("there is no spectrum to preprocess. Name its columns with --spectrum")
        return self

    @property
    def batch_column(self) -> str | None:
        """The column that names the batches, if they have names."""
        return None if self.batch_when else self.batch

    @property
    def is_compact(self) -> bool:
        """Whether the sensor is of the form that a control system can hold."""
        return isinstance(self.method, str) and self.method == COMPACT_METHOD

    @property
    def most_tags(self) -> int:
        """The most tags that selection picks: as given, or else as suits the method."""
        return self.max_tags or (8 if self.is_compact else 30)

    @property
    def sample_span(self) -> int:
        """The time before its stamp that a sample may describe, in nanoseconds."""
        return nanoseconds(self.sample_window) + nanoseconds(self.sample_time_error)

    @property
    def formulas(self) -> "list[Formula]":
        """The parsed formulas of the derived tags."""
        from lablag.timeline.formulas import Formula

        return [Formula(name, text) for name, text in self.derived.items()]

    @property
    def condition_tags(self) -> list[str]:
        """The tags that the conditions of `keep_when` and `batch_when` read."""
        from lablag.timeline.conditions import parse_condition

        return [parse_condition(text)[0] for text in (*self.keep_when, *self.batch_when)]

    def model_dump(self, **how: Any) -> dict[str, Any]:
        """Give the options as plain values, but a regressor as it is. pydantic would take a dataclass apart."""
        options = super().model_dump(**how)
        return options | {"method": self.method} if "method" in options else options

    def one_target(self, name: str | None, verb: str) -> str:
        """Give the target so named, or else the only target. `verb` says in an error what it was wanted for."""
        if name not in self.target and (name is not None or len(self.target) > 1):
            raise InputError(f"Name one of this sensor's targets to {verb}. {suggest(name or '', self.target)}")
        return name or self.target[0]

    @property
    def named_tags(self) -> set[str]:
        """The columns that an option asks a fit to read, or says how to treat."""
        named = {*self.target, *self.tags, *self.include, *self.condition_tags, *self.analyzer.values()}
        named.update(self.signs, self.gains, self.dead_times, self.stale_after, self.frozen_after, self.valid_range)
        return named.union(filter(None, [self.phase]), *(formula.tags for formula in self.formulas))

    def leaves_out(self, tag: str) -> bool:
        """Tell whether a tag is kept from the models: by `tags` or `exclude`, or since it is an analyzer."""
        is_named = tag in (*(self.tags or [tag]), *self.include, self.batch, self.phase)
        return tag in self.exclude or not is_named or tag in self.analyzer.values()

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        """Check a user's options, after reading the flowsheet if they name one."""
        return super().checked(_with_flowsheet(options))


BY_TARGET = {name for name, option in declared_options(Settings).items() if option.about.by_target}


def _with_flowsheet(options: dict[str, Any]) -> dict[str, Any]:
    """Give the options with the method and targets that a flowsheet settles, and refuse any that contradict it."""
    given = options.get("flowsheet")
    if given is None:
        if options.get("method") == FLOWSHEET_METHOD:
            raise InputError(f"The method {FLOWSHEET_METHOD!r} is built from a flowsheet. Give it with --flowsheet.")
        if options.get("target") is None:
            raise InputError("Name the quality to estimate with --target. `lablag inspect` lists a file's columns.")
        return options
    sheet = Flowsheet.of(given)
    if options.get("method", "auto") not in ("auto", FLOWSHEET_METHOD):
        raise InputError(f"A flowsheet serves only the method {FLOWSHEET_METHOD!r}. Leave out one or the other.")
    if as_list(options.get("target")) not in (None, list(sheet.duties)):
        raise InputError("With a flowsheet, its duties are the targets. Leave out --target.")
    if options.get("ahead") is not None:
        raise InputError("A flowsheet's duties have no lab to test a forecast against. Leave out --ahead.")
    for name in filter(options.get, _NOT_FOR_DUTIES):
        raise InputError(
            f"The option {name!r} does not go with a flowsheet, which says what each duty sees. Remove it."
        )
    return options | {"flowsheet": sheet, "method": FLOWSHEET_METHOD, "target": list(sheet.duties), "lab_delay": None}


def nanoseconds(duration: Duration | None) -> int:
    """Give a duration in nanoseconds, or 0 if it is unset."""
    return 0 if duration is None else duration.value
