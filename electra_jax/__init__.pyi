# The public names. Type checkers read this file, and lazy_loader imports each name on first use.
from .common.errors import UserError as UserError
from .corpus.inspection.measure import inspect_text as inspect_text
from .corpus.inspection.settings import InspectSettings as InspectSettings
from .corpus.nli.audit import audit_files as audit_files
from .corpus.nli.build import build_nli as build_nli
from .corpus.nli.settings import AuditSettings as AuditSettings
from .corpus.nli.settings import NliSettings as NliSettings
from .corpus.nli.sheet import score_sheets as score_sheets
from .corpus.paraphrase.augment import augment_pairs as augment_pairs
from .corpus.paraphrase.fetch import fetch_resources as fetch_resources
from .corpus.paraphrase.qqp import translate_qqp as translate_qqp
from .corpus.paraphrase.settings import AugmentSettings as AugmentSettings
from .corpus.paraphrase.settings import QqpSettings as QqpSettings
from .corpus.paraphrase.treebank import train_tagger as train_tagger
from .data.tokenizer import build_tokenizer as build_tokenizer
from .eval.experiments import degrade as degrade
from .eval.experiments import sweep as sweep
from .eval.run import run as run
from .settings.experiments import GridSettings as GridSettings
from .settings.experiments import Redirection as Redirection
from .settings.finetune import FinetuneSettings as FinetuneSettings
from .settings.pretrain import PretrainSettings as PretrainSettings
from .settings.pretrain import TokenizerSettings as TokenizerSettings
from .settings.run import RunSettings as RunSettings
from .settings.runtime import Runtime as Runtime
from .settings.ulmfit import UlmfitSettings as UlmfitSettings
from .tasks.embed import embed as embed
from .tasks.export import export as export
from .tasks.finetuning.evaluate import evaluate as evaluate
from .tasks.finetuning.finetune import finetune as finetune
from .tasks.finetuning.predict import load_classifier as load_classifier
from .tasks.finetuning.predict import predict as predict
from .tasks.pretraining.electra import pretrain as pretrain
from .tasks.pretraining.plan import plan as plan
from .tasks.pretraining.ulmfit import pretrain_ulmfit as pretrain_ulmfit

__version__: str
