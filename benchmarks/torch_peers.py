"""Optimized transformers workloads: masked-only logits, fused AdamW, SDPA and `torch.compile`."""

import ctypes
import platform
from typing import NamedTuple

import numpy as np
import torch
import transformers as hf
from harness import Workload
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZE = 32
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

hf.logging.set_verbosity_error()
hf.logging.disable_progress_bar()
if platform.libc_ver()[0] == "glibc":  # The allocator settings of `initialize_devices`.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)


class PretrainingBatch(NamedTuple):
    """The leading arguments of `Electra.forward`."""

    input_ids: np.ndarray
    masked_input_ids: np.ndarray
    token_type_ids: np.ndarray
    is_token: np.ndarray
    masked_positions: np.ndarray
    is_masked: np.ndarray


def create_autocast(is_bf16: bool) -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=is_bf16)


def apply_mode(model: torch.nn.Module, mode: str, dynamic: bool):
    """`mode` is eager, compiled or cuda-graphs."""
    if mode == "eager":
        return model
    compile_mode = "reduce-overhead" if mode == "cuda-graphs" else None
    return torch.compile(model, dynamic=dynamic, mode=compile_mode)


def update_params(loss: torch.Tensor, optimizer: torch.optim.Optimizer) -> None:
    loss.backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0, foreach=True)
    optimizer.step()
    optimizer.zero_grad()


class Electra(torch.nn.Module):
    def __init__(self, discriminator: dict, generator: dict) -> None:
        super().__init__()
        self.discriminator = hf.ElectraForPreTraining(hf.ElectraConfig(**discriminator))
        self.generator = hf.ElectraForMaskedLM(hf.ElectraConfig(**generator))
        self.generator.electra.embeddings = embeddings = self.discriminator.electra.embeddings
        self.generator.generator_lm_head.weight = embeddings.word_embeddings.weight

    def forward(
        self, input_ids, masked_ids, token_type_ids, is_token, positions, is_masked, attention_mask
    ):
        inputs = {"token_type_ids": token_type_ids, "attention_mask": attention_mask}
        x = self.generator.electra(masked_ids, **inputs).last_hidden_state
        x = self.generator.generator_predictions(x.take_along_dim(positions[..., None], 1))
        log_probabilities = self.generator.generator_lm_head(x).float().log_softmax(-1)
        targets = input_ids.gather(1, positions)
        mlm_losses = -log_probabilities.gather(2, targets[..., None])[..., 0]
        with torch.no_grad():  # Inverse-CDF sampling is faster than Gumbel noise.
            cumulative = log_probabilities.exp().cumsum(-1)
            noise = torch.rand_like(mlm_losses)[..., None] * cumulative[..., -1:]
            sampled_ids = torch.searchsorted(cumulative, noise)[..., 0]
            corrupted = input_ids.scatter(
                1, positions, torch.where(is_masked, sampled_ids, targets)
            )
        logits = self.discriminator(corrupted, **inputs).logits.float()
        detection_loss = functional.binary_cross_entropy_with_logits(
            logits, (corrupted != input_ids).float(), is_token.float(), reduction="sum"
        )
        mlm_loss = (mlm_losses * is_masked).sum() / is_masked.sum()
        return mlm_loss + 50 * detection_loss / is_token.sum()


def build_pretraining(
    hf_configs: list[dict], batches: list[PretrainingBatch], mode: str, is_bf16: bool
) -> Workload:
    model = Electra(*hf_configs).to(DEVICE).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, eps=1e-6, fused=True)
    compute_loss = apply_mode(model, mode, dynamic=False)
    device_batches = [
        batch._make(torch.from_numpy(array).to(DEVICE) for array in batch) for batch in batches
    ]
    is_padded = not all(batch.is_token.all() for batch in batches)

    def run_step(step: int) -> int:
        index = step % len(batches)
        batch = device_batches[index]
        with create_autocast(is_bf16):
            loss = compute_loss(*batch, batch.is_token if is_padded else None)
        update_params(loss, optimizer)
        return int(batches[index].is_token.sum())

    return run_step


def prepare_classifier(model_name: str, texts: list, sort_by_length: bool, mode: str):
    """Return the model, and `texts` as padded batches on the device."""
    tokenizer = hf.AutoTokenizer.from_pretrained(model_name)
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        model_name, attention_probs_dropout_prob=0.0, dtype=torch.float32
    ).to(DEVICE)
    encoded = tokenizer(*map(list, zip(*texts, strict=True)), truncation=True, max_length=128)
    lengths = np.array([len(ids) for ids in encoded["input_ids"]])
    order = np.argsort(lengths) if sort_by_length else np.arange(len(texts))

    def build_batch(indices: np.ndarray) -> dict:
        features = {name: [values[index] for index in indices] for name, values in encoded.items()}
        return tokenizer.pad(features, return_tensors="pt").to(DEVICE)

    batches = [build_batch(indices) for indices in np.split(order, len(order) // BATCH_SIZE)]
    return apply_mode(model, mode, dynamic=True), batches


def build_finetuning(
    model_name: str, texts: list, sort_by_length: bool, mode: str, is_bf16: bool
) -> Workload:
    model, batches = prepare_classifier(model_name, texts, sort_by_length, mode)
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
    labels = torch.arange(BATCH_SIZE, device=DEVICE) % 2

    def run_epoch(_: int) -> int:
        for batch in batches:
            with create_autocast(is_bf16):
                loss = model(**batch, labels=labels).loss
            update_params(loss, optimizer)
        return len(texts)

    return run_epoch


def build_prediction(model_name: str, texts: list, mode: str, is_bf16: bool) -> Workload:
    model, batches = prepare_classifier(model_name, texts, True, mode)
    model.eval()

    def predict_batches(_: int) -> int:
        with torch.inference_mode(), create_autocast(is_bf16):
            return len(torch.cat([model(**batch).logits.clone() for batch in batches]).cpu())

    return predict_batches
