"""Models as a third party might write them, with each kind of attention layer."""

import torch
import transformers
from transformers.masking_utils import create_causal_mask
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS as FUNCTIONS


def weighted(scores, value, mask):
    weights = (scores if mask is None else scores + mask).softmax(-1)
    return (weights @ value).transpose(1, 2), weights


def plain(module, query, key, value, attention_mask, scaling, **kwargs):
    return weighted(query @ key.mT * scaling, value, attention_mask)


def sloped(module, query, key, value, attention_mask, scaling, **kwargs):
    bias = module.slope * torch.arange(key.shape[2])
    return weighted(query @ key.mT * scaling + bias, value, attention_mask)


def sigmoid(module, query, key, value, attention_mask, scaling, **kwargs):
    return ((query @ key.mT * scaling + attention_mask).sigmoid() @ value).transpose(1, 2), None


def tempered(module, query, key, value, attention_mask, scaling, **kwargs):
    scores = query @ key.mT * scaling / (kwargs.get("temperature") or 1)
    return weighted(scores, value, attention_mask)


def helper(module, x, mask):
    attend = FUNCTIONS.get_interface(module.config._attn_implementation, plain)
    return attend(module, x, x, x, mask, scaling=0.1)


class Layer(torch.nn.Module):
    """It does not say whether it is causal."""

    def __init__(self, config):
        super().__init__()
        self.config, self.slope = config, 0.5


class Plain(Layer):
    is_causal = True

    def forward(self, x, attention_mask):
        attend = FUNCTIONS.get_interface(self.config._attn_implementation, plain)
        return attend(self, x, x, x, attention_mask, scaling=0.1)


class Bidirectional(Layer):
    def forward(self, x, attention_mask):
        return helper(self, x, None)


class ThroughHelper(Layer):
    def forward(self, x, attention_mask):
        return helper(self, x, attention_mask)


class ThroughSuper(Plain):
    def forward(self, x, attention_mask):
        return super().forward(-x, attention_mask)


class ChosenOnce(Layer):
    def __init__(self, config):
        super().__init__(config)
        self.attend = FUNCTIONS.get_interface(config._attn_implementation, plain)

    def forward(self, x, attention_mask):
        return self.attend(self, x, x, x, attention_mask, scaling=0.1)


class BranchesOnSdpa(Plain):
    def forward(self, x, attention_mask):
        if self.config._attn_implementation != "sdpa":
            attention_mask = attention_mask + torch.arange(x.shape[2])
        return super().forward(x, attention_mask)


class Own(Layer):
    def forward(self, x, attention_mask):
        return weighted(x @ x.mT * 0.1, x, attention_mask)


class Overridden(Plain):
    forward = Own.forward


class Sloped(Layer):
    def forward(self, x, attention_mask):
        attend = FUNCTIONS.get_interface(self.config._attn_implementation, sloped)
        return attend(self, x, x, x, attention_mask, scaling=0.1)


class Sigmoid(Layer):
    def forward(self, x, attention_mask):
        attend = FUNCTIONS.get_interface(self.config._attn_implementation, sigmoid)
        return attend(self, x, x, x, attention_mask, scaling=0.1)


class Tempered(Layer):
    def forward(self, x, attention_mask, **kwargs):
        attend = FUNCTIONS.get_interface(self.config._attn_implementation, tempered)
        return attend(self, x, x, x, attention_mask, scaling=0.1, **kwargs)


def custom_model(layers, attention, supports_sdpa=False):
    class CustomConfig(transformers.PreTrainedConfig):
        model_type = "custom"

    class CustomModel(transformers.PreTrainedModel):
        """Like much remote code, it does not call post_init."""

        _supports_sdpa = supports_sdpa

        def __init__(self, config):
            super().__init__(config)
            self.embed = torch.nn.Embedding(16, 8)
            self.layers = torch.nn.ModuleList(globals()[name](config) for name in layers)

        def forward(self, input_ids, attention_mask, **kwargs):
            x = self.embed(input_ids)
            mask = create_causal_mask(self.config, x, attention_mask, None)
            for layer in self.layers:
                x = x + layer(x[:, None], mask, **kwargs)[0][:, :, 0]
            return x

    torch.manual_seed(0)
    return CustomModel(CustomConfig(attn_implementation=attention)).eval()
