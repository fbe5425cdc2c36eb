"""Read GLUE's Quora Question Pairs through tensorflow-datasets, without TensorFlow."""

import zipfile
from typing import Any

from electra_jax.common.errors import UserError, import_extra
from electra_jax.common.logging import log_info
from electra_jax.common.storage import get_cache_directory, write_directory_atomically
from electra_jax.corpus.paraphrase.pairs import Pair

DATASET_NAME = "glue/qqp"


def read_glue() -> list[list[Pair]]:
    """Return the training and validation pairs, in the order of GLUE's files."""
    # The package itself registers no builder for GLUE, and only logs a missing dependency.
    import_extra("tensorflow_datasets.text.glue", "tfds", f"The source {DATASET_NAME}")
    import tensorflow_datasets as tfds

    # Checking for Google's prepared copy would probe for credentials and a metadata server.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    data_directory = get_cache_directory("tfds")
    builder = tfds.builder(DATASET_NAME, data_dir=data_directory)
    log_info(f"Reading {DATASET_NAME}, cached in {data_directory}. Quora's terms apply.")
    # Read directly from the builder, because no prepared format works everywhere: TFRecord
    # needs TensorFlow, ArrayRecord needs Linux, and TFDS 4.9.10 loses rows when it writes Parquet.
    splits = builder._split_generators(_download_archive(tfds, builder))
    kwargs = {str(split.name): split.gen_kwargs for split in splits}
    examples = (builder._generate_examples(**kwargs[name]) for name in ("train", "validation"))
    return [
        [Pair(row["question1"].strip(), row["question2"].strip(), row["label"]) for _, row in split]
        for split in examples
    ]


def _download_archive(tfds: Any, builder: Any) -> Any:
    """Download, verify and extract the archive of `builder`; return the download manager."""
    downloads, url = get_cache_directory("tfds/downloads"), builder.builder_config.data_url
    manager = tfds.download.DownloadManager(download_dir=downloads, url_infos=builder.url_infos)
    checksum_error = tfds.core.download.download_manager.NonMatchingChecksumError
    try:
        archive = manager.download(url)
    except (OSError, tfds.download.DownloadError, checksum_error) as error:
        raise UserError(
            f"{url} cannot be downloaded: {error}\nDownload QQP.zip yourself and pass its path."
        ) from None
    # Only TFDS's extraction needs TensorFlow, and TFDS skips it if this directory exists.
    target = downloads / "extracted" / f"ZIP.{archive.name}"
    if not target.exists():
        with write_directory_atomically(target) as directory, zipfile.ZipFile(archive) as zip_file:
            zip_file.extractall(directory)
    return manager
