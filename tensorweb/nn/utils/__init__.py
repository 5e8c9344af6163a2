"""Tools around modules: clipping gradients, packing sequences and reparametrising weights."""

from tensorweb.core.names import offer

__getattr__ = offer(
    globals(),
    {
        "clip_grad": "clip_grad_norm_ clip_grad_value_ clip_grads_with_norm_ get_total_norm",
        "convert_parameters": "parameters_to_vector vector_to_parameters",
        "hooked_norms": "remove_spectral_norm remove_weight_norm spectral_norm weight_norm",
        "parametrizations": "",
        "parametrize": "",
        "rnn": "",
    },
)
