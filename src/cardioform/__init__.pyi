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
from .formats.folders.cohort import Cohort, read_cohort
from .formats.folders.model import StoredModel
from .formats.tables.subject_ids import read_exclusions
from .meshing.build import mesh_heart
from .models.loader import load_vae, stored_vae
from .outcomes.evaluation import Evaluation
from .runner.execution import Execution
from .shape.codes import decode, encode, reconstruction_error_mm
from .shape.presets import PRESETS, Preset
from .study.ecg.compare import Sample, compare, compare_samples
from .study.ecg.mesh import mesh_cohort
from .study.ecg.simulate import simulate_all
from .study.hearts.encode import cohort_codes, encode_cohort
from .study.hearts.export import export_cohort
from .study.hearts.generate import decode_codes, generate_cohort
from .study.hearts.reconstruct import ReconstructionOptions, reconstruct_cohort, reconstruct_subject
from .study.hearts.segment import SegmentOptions, segment, segment_cine
from .study.hearts.surfaces import pack_cohort
from .study.hearts.synthetic import planted_cohort, write_example_scans
from .study.report import write_report
from .study.risk.evaluate import evaluate, save_evaluation
from .study.risk.options import EvaluationOptions, Outcome
from .study.risk.predict import Prediction, predict, save_prediction
from .study.run import Simulating, Study, demo, run
from .study.train.completion import train_completion
from .study.train.risk import train_predictor, train_survival
from .study.train.segmenter import train_segmenter
from .study.train.vae import VAEOptions, train_vae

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
