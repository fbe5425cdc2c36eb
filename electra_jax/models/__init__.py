"""Flax NNX modules. They declare parameter shapes; `params.bind_params` supplies the values."""
