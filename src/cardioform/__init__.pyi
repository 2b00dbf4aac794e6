from .anatomy.cine import Cine
from .anatomy.ecg import ECG
from .anatomy.heart import Heart
from .anatomy.measures import measure, wall
from .anatomy.neighbours import chamfer_mm
from .anatomy.slices import Slice
from .anatomy.surface import fit_shells
from .anatomy.tetmesh import Region, Surface, TetMesh
from .electrophysiology.conduction import ROOTS, Conduction, Root, Scar
from .electrophysiology.simulation import Simulation, simulate
from .electrophysiology.torso import Torso
from .errors import CardioformError
from .formats.cohort import Cohort, read_cohort
from .formats.exclusions import read_exclusions
from .formats.model import StoredModel
from .meshing.build import mesh_heart
from .outcomes.evaluation import Evaluation
from .shape.codes import decode, encode, reconstruction_error_mm
from .shape.presets import PRESETS, Preset
from .study.compare import compare
from .study.decode import decode_codes
from .study.demo import demo
from .study.encode import cohort_codes, encode_cohort
from .study.evaluate import evaluate
from .study.example_scans import write_example_scans
from .study.execution import Execution
from .study.export import export_cohort
from .study.generate import generate_cohort
from .study.mesh import mesh_cohort
from .study.pack import pack_cohort
from .study.planted import planted_cohort
from .study.predict import Prediction, predict
from .study.questions import EvaluationOptions, Outcome
from .study.reconstruct import reconstruct_cohort
from .study.report import write_report
from .study.run import Simulating, Study, run
from .study.samples import Sample, compare_samples
from .study.saving import save_evaluation, save_prediction
from .study.segment import segment
from .study.segment_cine import SegmentOptions, segment_cine
from .study.shape_model import load_vae, stored_vae
from .study.simulate import simulate_all
from .study.subject import ReconstructionOptions, reconstruct_subject
from .study.train_completion import train_completion
from .study.train_risk import train_predictor, train_survival
from .study.train_segmenter import train_segmenter
from .study.train_vae import VAEOptions, train_vae

__version__: str
__all__ = [
    "ECG",
    "PRESETS",
    "ROOTS",
    "CardioformError",
    "Cine",
    "Cohort",
    "Conduction",
    "Evaluation",
    "EvaluationOptions",
    "Execution",
    "Heart",
    "Outcome",
    "Prediction",
    "Preset",
    "ReconstructionOptions",
    "Region",
    "Root",
    "Sample",
    "Scar",
    "SegmentOptions",
    "Simulating",
    "Simulation",
    "Slice",
    "StoredModel",
    "Study",
    "Surface",
    "TetMesh",
    "Torso",
    "VAEOptions",
    "chamfer_mm",
    "cohort_codes",
    "compare",
    "compare_samples",
    "decode",
    "decode_codes",
    "demo",
    "encode",
    "encode_cohort",
    "evaluate",
    "export_cohort",
    "fit_shells",
    "generate_cohort",
    "load_vae",
    "measure",
    "mesh_cohort",
    "mesh_heart",
    "pack_cohort",
    "planted_cohort",
    "predict",
    "read_cohort",
    "read_exclusions",
    "reconstruct_cohort",
    "reconstruct_subject",
    "reconstruction_error_mm",
    "run",
    "save_evaluation",
    "save_prediction",
    "segment",
    "segment_cine",
    "simulate",
    "simulate_all",
    "stored_vae",
    "train_completion",
    "train_predictor",
    "train_segmenter",
    "train_survival",
    "train_vae",
    "wall",
    "write_example_scans",
    "write_report",
]
