"""The words that historians and lab systems use, in the languages that plants export in."""

import re
import unicodedata
from functools import lru_cache

JOINER = "/"  # between a sample point and an analysis


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """Reduce a name to a key for comparing, without case, accents, spaces or punctuation."""
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name.casefold()))
    return unicodedata.normalize("NFC", letters)


def normalize_spaces(name: str) -> str:
    """Make every run of spaces in a name one plain space, and drop the characters that do not show."""
    return " ".join(re.sub("[\u00ad\u200b\u200e\u200f\u2060\ufeff]", "", unicodedata.normalize("NFC", name)).split())


def _names(text: str) -> tuple[str, ...]:
    """Split a text at its spaces into the keys of names."""
    return tuple(map(name_key, text.split()))


def _any_of(text: str) -> re.Pattern[str]:
    """Compile a pattern that matches the key of any of the names in a text."""
    return re.compile("|".join(_names(text)))


# Names of columns, each list in order of preference.
TAG = _names(
    "tagname tag tagpath tagid fqn pointname pipoint pitag pointid varname variablename itemid itemname nodeid "
    "datapoint messstelle variablenname balise etiqueta тег имятега 位号 点名 测点 タグ タグ名 태그"
)
ANALYSIS = _names(
    "analysis analysisname analyte test testname component componentname parameter parametername property "
    "determinand characteristic resultname analyse prüfmerkmal merkmal paramètre análisis parámetro ensayo análise "
    "ensaio analisi determinación determinação parâmetro essai показатель анализ параметр 分析项目 检测项目 项目"
)
LOOSE_TAG = _names("name variable signal sensor point item channel attribute metric path nom nombre nome имя 名称")
SAMPLE_POINT = _names(
    "samplepoint samplingpoint samplepointname samplelocation location stream probenahmestelle probenstelle "
    "entnahmestelle pointdeprélèvement puntodemuestreo pontodeamostragem pontodecoleta puntodemuestra "
    "pointdéchantillonnage точкаотбора местоотбора 采样点 取样点 采样地点"
)
VALUE = _names(
    "value result resultvalue numericresult reportedvalue reportedresult iptrendvalue varvalue tagvalue floatvalue "
    "intvalue numericvalue realvalue val values reading measurement average avg mean wert messwert ergebnis valeur "
    "résultat valor resultado valore risultato waarde wartość wynik värde значение результат 值 数值 结果 値 값 "
    "分析结果 检测结果 formattedentry entry vvalue stringvalue valuestring svalue"
)
TYPED_VALUE = _names("floatvalue intvalue realvalue numericvalue vvalue stringvalue valuestring svalue")
QUALITY = _names(
    "opcquality qualitydetail quality qualitycode dataquality qualitystring dataintegrity iptrendqstatus "
    "iptrendqlevel confidence conf percentgood validity valid isgood good questionable qualität qualité calidad "
    "qualidade kwaliteit jakość качество достоверность 质量码 质量 品質 qual q statuscode status resultstatus "
    "samplestatus statut estado stato статус 状态 flag"
)
UNIT = _names(
    "unit units uom engunits engunit engineeringunits unitofmeasure eu ipengunits einheit unité unidad unidade "
    "eenheid jednostka enhet едизм единица единицыизмерения 单位 単位"
)
DESCRIPTION = _names(
    "description descriptor desc tagdescription ipdescription beschreibung bezeichnung descripción descrição "
    "descrizione omschrijving opis описание 描述"
)
REPLICATE = _names("replicate rep repeat replicatenumber replicatecount duplicate wiederholung")
REVISION = _names("revision rev version")
HOUR = _names("hour hr stunde heure hora ora uur час")
ROW_COUNT = _names("numberofvalues anzahlderwerte nombredevaleurs númerodevalores")
DATE_PARTS = (
    _names("year yr yyyy jahr année an año ano anno jaar rok år год 年 년"),
    _names("month mo mon mm monat mois mes mese maand miesiąc månad месяц 月 월"),
    _names("day dy dd tag jour día giorno dag dzień день число 日 일"),
    (*HOUR, *_names("hh 时 時 시")),
    _names("minute min mi minuto minuut minuta минута 分 분"),
    _names("second sec ss sekunde seconde segundo secondo секунда 秒 초"),
)
MILLISECONDS = _names("millitm ms msec millis millisecond milliseconds")

_TIME_WORDS = (
    "timestamp tstamp datetime iptrendtime timestring time date stamp epoch unix zeitstempel zeitpunkt uhrzeit zeit "
    "datum horodatage heure temps fecha horário hora tiempo data tijd czas tid меткавремени время дата 时间戳 时间 "
    "日期 時間 時刻 日時 日付 시간 날짜"
)
TIME_WORD = _any_of(_TIME_WORDS)
_TIME_NAME = re.compile(
    rf"(local|utc|event)?(({TIME_WORD.pattern})(and|und|et|y|e|и)?){{1,3}}(utc|gmt|local|ms|s)?\d*|ts|dt"
)
# A difference of temperatures, total solids, an instrument's number.
_ALSO_A_TAG = re.compile(r"ts|dt|(tid|data|temps)[esy]?\d*")
SAMPLED = _any_of("sampl collect taken probe entnahme prélèv muestr amostr coleta campion отбор 采样 取样")
REPORTED = _any_of(
    "report authori approv releas validat publish result complet entered freigabe freigegeben befund ergebnis "
    "informe выдач результат 报告"
)
# Names for the time of an event that have no word for time in them.
EVENT_TIME = re.compile(
    "(sample)?(sampled|collected|taken|drawn|received|authori[sz]ed|approved|released|completed|validated|entered"
    "|probenahme|entnahme|entnommen|freigabe|freigegeben|preleve(ment)?|muestreo|amostragem|coleta|отбор)(at|on|am|le)?"
)
SAMPLE_ID = re.compile(rf"(({SAMPLED.pattern}|lab|lims|echantillon|样品)\w*)?(id|no|nr|number|nummer|编号)")
PLACE = _any_of(
    "location samplepoint samplingpoint samplesite samplingsite samplesource standort "
    "probenstelle probestelle nahmestelle probenort nahmeort "
    "lieude emplacement ubicación lugar puntode puntodi pontode locatie monsterpunt точка место 地点 采样点 取样点 場所"
)
NOT_A_PLACE = _any_of(
    "analyst operator technician chemist prüfer shift schicht turno смена 班 grade sorte recipe batch lot spec"
)
EVENT_LOG = _any_of("event alarm messag meldung ereignis événement событи 事件 报警")
ENDED = re.compile(r"^(end|stop|bis|fin|to$)|end(time|date)?$")
BATCH = ("batch", "batchid", "batchname", "batchno", "batchnumber", "name", "lot")
BATCH_END = re.compile(r"end|stop|finish|until|^to$|^bis$|^fin")

# What stands in a cell.
_NO_VALUE = re.compile(
    r"[-\u2013\u2014?*#._/ ]*|#.*[!?]|#n[/.]?[avd]|\[-\d+\].*|[-+]?(1\.#\w+|inf(inity)?)"
    r"|n[/.]?a\.?|nan|nat|<na>|\(?null\)?"
    r"|bad([ _:(].*|[a-z]+(error|failure|connected|service))?|error|calc (failed|off)|comm ?fail(ure)?|i/o timeout"
    r"|no (good )?(data|sample|value|result|events?|lab data)\b.*|not connect(ed)?|pt created|scan off|intf shut"
    r"|arc off-?line|out of serv(ice)?|(over|under) ?range|unit down|invalid( data| float)?|tag not found|configure"
    r"|no more values:?|resize to show all values|missing|pending|not (tested|measured|analy[sz]ed|sampled)"
    r"|fehler|ungültig|kein wert|keine daten|k\.a\.|erreur|sin datos|sem dados|нет данных|н/д|ошибка|无数据"
)
GOOD_QUALITY = re.compile(
    r"(good|gut|bon|buen|bom|boa|buon|goed|хорош|достовер|authori|approv|releas|complet|final|valid|correct"
    r"|freigegeben).*|ok|g|normal|好|正常"
)
BAD_QUALITY = re.compile(
    r"(bad|uncertain|questionable|doubtful|suspect|stale|error|invalid|not|nodata|schlecht|unsicher|ungultig|mauvais"
    r"|incert|inciert|mal|ruim|плох|недостовер).*|.*(fail(ed|ure)?|timeout|offline)|b|u|nok|坏"
)
OFF_SPEC = re.compile(r"nok|not(ok|good|pass|conform|(in|on|within)spec).*|(spec)?fail(ed)?")
REJECTED = re.compile(
    r"(reject|cancel|void|invalid|withdrawn|deleted|superseded|bad|storn|verworfen|ungultig|annul|rejet|anulad"
    r"|rechazad|rejeit|abgelehnt|zuruckgezogen|retract|discard"
    r"|отмен|отклон|аннулир|作废|取消).*|x"
)
CORRECTED = _any_of("correct amend revis korrigiert korrektur corrig correg исправ")
SUMMARY = re.compile(r"(total|sum|average|avg|mean|min|max|count|std|mittel|moyenne|promedio|итого|合计)\D*|\d*rows\w*")
MONTHS = (
    "jan|jän|ene|gen|sty|янв",
    "feb|f[eé]v|lut|фев",
    "m[aä]r|mrz|mrt|maa|мар",
    "apr|avr|abr|kwi|апр",
    "ma[yijg]|mei|ма[йя]",
    "jun|juin|giu|cze|июн",
    "jul|juil|lug|lip|июл",
    "aug|ao[uû]|ago|sie|авг",
    "se[pt]|wrz|сен",
    "o[ckut]t|paź|окт",
    "nov|lis|ноя",
    "d[eé][czs]|dic|gru|дек",
)
_SIMPLE_UNIT = (
    r"(°|º|deg\.? ?)[cfk]?|℃|[kmgµμ]?(pa|bar|w|wh|j|v|a|hz|va|var|g|l|m|s|t|cal|mol)[ag]?|[cf]|psi[agd]?|atm|torr"
    r"|(wt|vol|mol|v|w)?[ .-]?%.{0,4}|pp[mb][vw]?|[nsc]?m[23²³]|h|hr|d|min|sec|rpm|gpm|mgd|bpd|bbl|k?lbs?|ft3?|in|ph"
    r"|[nf]tu|brix"
    r"|cp|cst|tph|(mm|in) ?(hg|h2o|wc)|m{0,2}(scf[mhd]|btu)|tons?|amps?|pct|percent|-|1|[км]?па|°\u0441|[мт]3?|кг|ч"
)
_PER_AMOUNT = r"[\w .]{1,10}/ ?(\d+ ?)?([mdµμ]?l|k?g|m[3³]|cm|м?л)"  # such as CFU/100 mL
_UNIT = re.compile(rf"[\[(]?(({_SIMPLE_UNIT})( ?[/·*] ?({_SIMPLE_UNIT}))*|{_PER_AMOUNT})[\])]?|\[.{{1,12}}\]")


def is_time_name(name: str) -> bool:
    """Tell whether a column's name is a general one for times, such as "Timestamp" or "Datum"."""
    return bool(_TIME_NAME.fullmatch(_stem(name)))


def may_be_a_tag(name: str) -> bool:
    """Tell whether a name for a time, such as dT or TS, is also usual for a tag."""
    return bool(_ALSO_A_TAG.fullmatch(_stem(name)))


def _stem(name: str) -> str:
    """Give the key of a name up to its first bracket."""
    return name_key(re.sub(r"[(\[].*", "", name[:60]))


def means_no_value(word: str) -> bool:
    """Tell whether a text is a historian's or a lab's way to say that there is no value, such as "I/O Timeout"."""
    return bool(_NO_VALUE.fullmatch(word[:200].strip().casefold()))


def is_unit(text: str) -> bool:
    """Tell whether a text looks like a unit of measure."""
    return len(text) < 25 and bool(_UNIT.fullmatch(text.casefold()))
