"""A small seeded model of any of transformers' types, made by shrinking its default settings."""

import copy
import importlib
import re
from dataclasses import dataclass

import torch
import transformers
from small_model_settings import CLASSES, PARTS, SETTINGS, entry_for
from transformers.models.auto import modeling_auto

VOCABULARY = 256
WINDOW = 5
# A head that generates is tried first, as it has the most ways to use attention.
HEADS = ["IMAGE_TEXT_TO_TEXT", "MULTIMODAL_LM", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ"]
DEPTH = re.compile(r"(?!num_feat_)(.*_)?(n_layers?|layers|depth|num_blocks)|num_layers_.*")
WIDTH = re.compile(
    r".*(hidden_size|hidden_sizes|intermediate_size|_dim|_dims|_channels?|_rank|_width).*|dim|dff|"
    r"d_(model|ff|inner)|n_embd|.*(embedding|proj|projection|output|input)_size"
)
NOT_A_WIDTH = re.compile(r".*(head_dim|mel|kernel|image_width|rotary|rope).*")
MAIN_DEPTHS = ["num_hidden_layers", "depth", "num_layers"]
HEADS_NAME = re.compile(r"(.*_)?(heads|n_head)")
SIZES = {
    r"(.*_)?(num|n)_(local_|routed_)?experts|zero_expert_num": 4,
    r"num_experts_per_tok(en)?|moe_(top_?)?k|top_k_experts|top_k": 2,
    r"n_group|topk_group|first_k_dense_replace|num_dense_layers|n_groups": 1,
    r"(.*_)?sliding_window(_size)?|attention_chunk_size|index_topk": WINDOW,
    r"local_attention|mamba_chunk_size|(mamba_)?d_state|mamba_d_state|ssm_state_size": 8,
    r"index_block_size|index_topk_blocks|local_radius|num_codebooks|num_frames": 4,
    r"num_queries|num_query_tokens|num_denoising|num_detection_tokens": 8,
    r"max_position_embeddings|n_positions": 4096,
    r"num_filters": 2,
    r"max_source_positions": 120,
    r"upsample_groups|encoder_hash_byte_group_vocab": 64,
    r"num_kv_shared_layers|num_nextn_predict_layers|num_mtp_layers": 0,
}

# For settings that a model needs, though they are None by default.
MISSING = {
    **dict.fromkeys(["num_experts_per_tok", "top_k_experts", "num_key_value_heads"], 2),
    **dict.fromkeys(["n_routed_experts", "num_experts", "prediction_length"], 4),
    **{"n_shared_experts": 1, "moe_intermediate_size": 64, "vocab_size": VOCABULARY},
}


@dataclass(frozen=True)
class Shape:
    """None leaves a setting as it is."""

    width: int | None
    heads: int | None
    head_dim: int | None


# Tried in order. The second suits settings that assume heads of 128 channels.
SHAPES = [Shape(64, 4, 16), Shape(256, 2, 128), Shape(None, None, None)]


def model_class_of(model_type):
    """None for the settings of a part that is no model by itself."""
    if model_type in CLASSES:
        return getattr(transformers, CLASSES[model_type])
    tables = [f"MODEL_FOR_{head}_MAPPING_NAMES" for head in HEADS]
    if model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        tables.append("MODEL_FOR_CAUSAL_LM_MAPPING_NAMES")
    tables += [name for name in vars(modeling_auto) if re.fullmatch("MODEL_.*_NAMES", name)]
    config_class = transformers.CONFIG_MAPPING[model_type]
    package = importlib.import_module(config_class.__module__.rpartition(".")[0])
    for table in tables:
        if names := getattr(modeling_auto, table).get(model_type):
            found = getattr(transformers, names if isinstance(names, str) else names[0], None)
            if found is not None:
                return found
    for name in dir(package):
        if name.startswith("modeling_"):
            for found in vars(getattr(package, name)).values():
                is_model = isinstance(found, type) and issubclass(
                    found, transformers.PreTrainedModel
                )
                if is_model and found.config_class is config_class and "forward" in vars(found):
                    return found
    return None


def is_number(value):
    return type(value) is int


def capped(value, limit):
    if isinstance(value, list | tuple):
        return type(value)(capped(item, limit) for item in value)
    return min(value, limit) if is_number(value) and limit is not None else value


def fewer_layers(settings):
    """Keeps one layer of each kind, and at least two."""
    depth = next((settings[name] for name in MAIN_DEPTHS if name in settings), 0)
    small = {name: capped(value, 2) for name, value in settings.items() if DEPTH.fullmatch(name)}
    small = {name: value for name, value in small.items() if is_number(value)}
    if "depths" in settings:  # Then num_layers counts the stages.
        return small | {"depths": capped(settings["depths"], 2), "num_layers": ...}
    if not is_number(depth) or depth <= 2:
        return small
    lists = {k: v for k, v in settings.items() if isinstance(v, list | tuple) and len(v) == depth}
    lists = {k: v for k, v in lists.items() if depth > 7 or re.search("layer|block", k)}
    kinds = [str([values[layer] for values in lists.values()]) for layer in range(depth)]
    kept = sorted(map(kinds.index, set(kinds)))[:4]
    count = max(2, len(settings.get("out_indices") or ()))
    kept = sorted(
        kept + [layer for layer in range(depth) if layer not in kept][: max(count - len(kept), 0)]
    )
    for name in small.keys() & set(MAIN_DEPTHS):
        small[name] = len(kept)
    for name, value in settings.items():
        if name in lists:
            small[name] = [value[layer] for layer in kept]
        elif name == "per_layer_config":
            by_layer = {int(layer): own for layer, own in value.items()}
            own = {place: by_layer[layer] for place, layer in enumerate(kept) if layer in by_layer}
            small[name] = {place: dict.fromkeys(own[place], 8) for place in own}
        elif name == "cross_attention_layers":
            small[name] = [len(kept) - 1]
        elif re.search("_(indexes|indices|layers|layer_ids)$", name) and isinstance(
            value, list | tuple
        ):
            first = int(name == "out_indices")
            if all(map(is_number, value)):
                small[name] = (
                    list(range(first, len(kept) + first))[-len(value) :] if value else value
                )
    if "stage_names" in settings:
        small |= {"stage_names": ..., "out_features": ...}
    return small


def shrunk(settings, shape, tokens):
    small = dict(settings)
    for name, value in settings.items():
        if name == "backbone_config" and value and value["model_type"] == "timm_backbone":
            resnet = transformers.ResNetConfig(out_indices=value["out_indices"])
            small[name] = shrunk(resnet.to_dict(), shape, tokens)
        elif isinstance(value, dict) and name != "id2label":
            small[name] = shrunk(value, shape, tokens)
        elif not isinstance(name, str):
            continue
        elif value is None:
            small[name] = (MISSING | {"head_dim": shape.head_dim}).get(name)
        elif limits := [size for pattern, size in SIZES.items() if re.fullmatch(pattern, name)]:
            small[name] = capped(value, limits[0])
        elif "vocab_size" in name:
            small[name] = capped(value, VOCABULARY)
        elif re.search("token_(id|index)$", name):
            ids = [
                tokens.setdefault(token, VOCABULARY - 1 - len(tokens))
                if token and token > 2
                else token
                for token in (value if isinstance(value, list | tuple) else [value])
            ]
            small[name] = ids if isinstance(value, list | tuple) else ids[0]
        elif re.fullmatch(".*(key_value|kv_n|kv)_heads", name) and shape.heads and is_number(value):
            is_grouped = value != settings.get("num_attention_heads", value)
            small[name] = min(value, shape.heads // 2 if is_grouped else shape.heads)
        elif HEADS_NAME.fullmatch(name):
            small[name] = shape.heads if shape.heads and is_number(value) and value > 1 else value
        elif re.fullmatch(".*head_dim|d_kv|kv_channels|rotary_dim", name):
            if shape.head_dim and is_number(value) and value:
                small[name] = shape.head_dim
        elif WIDTH.fullmatch(name) and not NOT_A_WIDTH.fullmatch(name):
            is_inner = re.search("intermediate|ffn|feedforward|mlp", name)
            small[name] = capped(value, 64 if is_inner else shape.width)
        elif "softcap" in name and value:
            small[name] = 2.0
    if "qk_nope_head_dim" in small and shape.head_dim:
        small["qk_head_dim"] = small["qk_rope_head_dim"] + small["qk_nope_head_dim"]
    patch = settings.get("patch_size")
    if "tubelet_size" in settings:
        patch = settings["tubelet_size"][-1] if patch is None else patch
    if is_number(settings.get("image_size")) and is_number(patch):
        small["image_size"] = min(settings["image_size"], 4 * patch if patch >= 8 else 64)
    if all(isinstance(name, str) for name in settings):
        small |= fewer_layers(settings)
    return {name: value for name, value in small.items() if value is not ...}


def merged(settings, changes):
    both = dict(settings)
    for name, change in changes.items():
        if change is ...:
            both.pop(name, None)
        elif isinstance(change, dict) and isinstance(both.get(name), dict):
            both[name] = merged(both[name], change)
        else:
            both[name] = copy.deepcopy(change)
    return both


def with_own_settings(settings, model_type):
    """SETTINGS holds for a type wherever it is, also as a part of another."""
    parts = {
        name: with_own_settings(value, value.get("model_type"))
        for name, value in settings.items()
        if isinstance(value, dict)
    }
    return merged(settings | parts, entry_for(model_type, SETTINGS, {}))


def small_config(model_type, shape=SHAPES[0]):
    config_class = transformers.CONFIG_MAPPING[model_type]
    parts = {
        name: transformers.CONFIG_MAPPING[part]().to_dict()
        for name, part in PARTS.get(model_type, {}).items()
    }
    defaults = {}
    if not config_class.has_no_defaults_at_init:
        defaults = config_class().to_dict()
    settings = with_own_settings(shrunk(defaults | parts, shape, {}), model_type)
    return config_class(**settings)


def build(model_class, config, attention):
    torch.manual_seed(0)
    config = copy.deepcopy(config)
    config._attn_implementation = attention
    for name in PARTS.get(config.model_type, {}).keys() - config.sub_configs.keys():
        getattr(config, name)._attn_implementation = attention  # transformers misses these.
    return model_class(config).eval()


def randomize(model):
    """Scores of about unit variance, and no gate or scale so small that it would hide attention."""
    generator = torch.Generator().manual_seed(1)
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            if not weight.is_floating_point():
                continue
            noise = torch.randn(weight.shape, generator=generator)
            if weight.ndim < 2:
                weight.data += 0.3 * noise
            elif isinstance(module, torch.nn.Embedding):
                weight.data = 0.5 * noise
            else:
                is_convolution = isinstance(module, torch.nn.modules.conv._ConvNd)
                inputs = weight[0].numel() if is_convolution else weight.shape[-1]
                weight.data = noise / max(inputs, 1) ** 0.5
        for name, buffer in module.named_buffers(recurse=False):
            if name in ("embed", "embed_sum"):  # Codebooks, which start as zeros.
                buffer.normal_(generator=generator)
    return model
