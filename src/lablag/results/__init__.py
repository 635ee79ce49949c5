"""The keys of the dictionaries that lablag's functions give, so that an editor can show and check them.

Each result is a `dict` of plain values, and is what its command prints with `--json`. Times are ISO 8601 texts, and a
key that ends in `_s` is in seconds.
"""

lazy from lablag.results.advice import AdviceResult as AdviceResult
lazy from lablag.results.advice import AdviceStage as AdviceStage
lazy from lablag.results.advice import AdvisedSaving as AdvisedSaving
lazy from lablag.results.advice import ConstraintAdvice as ConstraintAdvice
lazy from lablag.results.advice import HandleAdvice as HandleAdvice
lazy from lablag.results.advice import HandleSensitivities as HandleSensitivities
lazy from lablag.results.advice import ProductionAdvice as ProductionAdvice
lazy from lablag.results.advice import StageCheck as StageCheck
lazy from lablag.results.commissioning import CheckedOutput as CheckedOutput
lazy from lablag.results.commissioning import CheckedTag as CheckedTag
lazy from lablag.results.commissioning import ServiceCheck as ServiceCheck
lazy from lablag.results.comparison import ComparedMethod as ComparedMethod
lazy from lablag.results.comparison import ComparisonResult as ComparisonResult
lazy from lablag.results.comparison import RefitResult as RefitResult
lazy from lablag.results.comparison import TargetComparison as TargetComparison
lazy from lablag.results.comparison import TargetRefit as TargetRefit
lazy from lablag.results.export import ExportResult as ExportResult
lazy from lablag.results.export import Footprint as Footprint
lazy from lablag.results.fleet import FleetResult as FleetResult
lazy from lablag.results.fleet import FleetRow as FleetRow
lazy from lablag.results.gains import GainsResult as GainsResult
lazy from lablag.results.gains import IdentifiedGain as IdentifiedGain
lazy from lablag.results.inspection import DuplicatedTag as DuplicatedTag
lazy from lablag.results.inspection import InspectedPeriod as InspectedPeriod
lazy from lablag.results.inspection import InspectedTag as InspectedTag
lazy from lablag.results.inspection import InspectionResult as InspectionResult
lazy from lablag.results.pull import PullResult as PullResult
lazy from lablag.results.scores import RelativeError as RelativeError
lazy from lablag.results.scores import Scores as Scores
lazy from lablag.results.scores import Standing as Standing
lazy from lablag.results.selection import CandidateTag as CandidateTag
lazy from lablag.results.selection import SelectedTag as SelectedTag
lazy from lablag.results.selection import SelectionSummary as SelectionSummary
lazy from lablag.results.selection import UnusedTag as UnusedTag
lazy from lablag.results.summary import AdviceTrust as AdviceTrust
lazy from lablag.results.summary import AnalyzerSummary as AnalyzerSummary
lazy from lablag.results.summary import DutySummary as DutySummary
lazy from lablag.results.summary import EndForecastSummary as EndForecastSummary
lazy from lablag.results.summary import FaultPeriod as FaultPeriod
lazy from lablag.results.summary import ForecastSummary as ForecastSummary
lazy from lablag.results.summary import GradeSummary as GradeSummary
lazy from lablag.results.summary import InputContribution as InputContribution
lazy from lablag.results.summary import InputHealth as InputHealth
lazy from lablag.results.summary import LabSummary as LabSummary
lazy from lablag.results.summary import LevelSummary as LevelSummary
lazy from lablag.results.summary import LongDeadTime as LongDeadTime
lazy from lablag.results.summary import LSTMSummary as LSTMSummary
lazy from lablag.results.summary import MemberSummary as MemberSummary
lazy from lablag.results.summary import PlantSummary as PlantSummary
lazy from lablag.results.summary import ProgressScores as ProgressScores
lazy from lablag.results.summary import SensorSummary as SensorSummary
lazy from lablag.results.summary import SisterSummary as SisterSummary
lazy from lablag.results.summary import TagResponse as TagResponse
lazy from lablag.results.summary import TargetSummary as TargetSummary
lazy from lablag.results.tuning import HeldOutScores as HeldOutScores
lazy from lablag.results.tuning import TargetTuning as TargetTuning
lazy from lablag.results.tuning import TuningResult as TuningResult
lazy from lablag.results.tuning import TuningTrial as TuningTrial
