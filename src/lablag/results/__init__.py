"""The keys of the dictionaries that lablag's functions give, so that an editor can show and check them.

Each result is a `dict` of plain values, and is what its command prints with `--json`. Times are ISO 8601 texts, and a
key that ends in `_s` is in seconds.
"""

from lablag.results.advice import AdviceResult as AdviceResult
from lablag.results.advice import AdviceStage as AdviceStage
from lablag.results.advice import AdvisedSaving as AdvisedSaving
from lablag.results.advice import ConstraintAdvice as ConstraintAdvice
from lablag.results.advice import HandleAdvice as HandleAdvice
from lablag.results.advice import HandleSensitivities as HandleSensitivities
from lablag.results.advice import ProductionAdvice as ProductionAdvice
from lablag.results.advice import StageCheck as StageCheck
from lablag.results.commissioning import CheckedOutput as CheckedOutput
from lablag.results.commissioning import CheckedTag as CheckedTag
from lablag.results.commissioning import ServiceCheck as ServiceCheck
from lablag.results.comparison import ComparedMethod as ComparedMethod
from lablag.results.comparison import ComparisonResult as ComparisonResult
from lablag.results.comparison import RefitResult as RefitResult
from lablag.results.comparison import TargetComparison as TargetComparison
from lablag.results.comparison import TargetRefit as TargetRefit
from lablag.results.export import ExportResult as ExportResult
from lablag.results.export import Footprint as Footprint
from lablag.results.fleet import FleetResult as FleetResult
from lablag.results.fleet import FleetRow as FleetRow
from lablag.results.gains import GainsResult as GainsResult
from lablag.results.gains import IdentifiedGain as IdentifiedGain
from lablag.results.inspection import DuplicatedTag as DuplicatedTag
from lablag.results.inspection import InspectedPeriod as InspectedPeriod
from lablag.results.inspection import InspectedTag as InspectedTag
from lablag.results.inspection import InspectionResult as InspectionResult
from lablag.results.pull import PullResult as PullResult
from lablag.results.scores import RelativeError as RelativeError
from lablag.results.scores import Scores as Scores
from lablag.results.scores import Standing as Standing
from lablag.results.selection import CandidateTag as CandidateTag
from lablag.results.selection import SelectedTag as SelectedTag
from lablag.results.selection import SelectionSummary as SelectionSummary
from lablag.results.selection import UnusedTag as UnusedTag
from lablag.results.summary import AdviceTrust as AdviceTrust
from lablag.results.summary import AnalyzerSummary as AnalyzerSummary
from lablag.results.summary import DutySummary as DutySummary
from lablag.results.summary import EndForecastSummary as EndForecastSummary
from lablag.results.summary import FaultPeriod as FaultPeriod
from lablag.results.summary import ForecastSummary as ForecastSummary
from lablag.results.summary import GradeSummary as GradeSummary
from lablag.results.summary import InputContribution as InputContribution
from lablag.results.summary import InputHealth as InputHealth
from lablag.results.summary import LabSummary as LabSummary
from lablag.results.summary import LevelSummary as LevelSummary
from lablag.results.summary import LongDeadTime as LongDeadTime
from lablag.results.summary import LSTMSummary as LSTMSummary
from lablag.results.summary import MemberSummary as MemberSummary
from lablag.results.summary import PlantSummary as PlantSummary
from lablag.results.summary import ProgressScores as ProgressScores
from lablag.results.summary import SensorSummary as SensorSummary
from lablag.results.summary import SisterSummary as SisterSummary
from lablag.results.summary import TagResponse as TagResponse
from lablag.results.summary import TargetSummary as TargetSummary
from lablag.results.tuning import HeldOutScores as HeldOutScores
from lablag.results.tuning import TargetTuning as TargetTuning
from lablag.results.tuning import TuningResult as TuningResult
from lablag.results.tuning import TuningTrial as TuningTrial
