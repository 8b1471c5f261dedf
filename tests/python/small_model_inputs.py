"""Seeded inputs for a small model, guessed from its signature and its configuration."""

import inspect
import itertools

import torch
from small_model_own_inputs import OWN_INPUTS
from small_model_settings import entry_for

BATCH = 2
TOKENS = 14
PADDING = 6


def setting(config, *names, default=None):
    for name in names:
        value = getattr(config, name, None)
        if value is not None:
            return value[-1] if isinstance(value, list | tuple) else value
    return default


def part_of(config, *names):
    for name in names:
        if (part := getattr(config, name, None)) is not None:
            return part_of(part, *names)
    return config


def padding_mask(length, side, padding=PADDING):
    mask = torch.ones(BATCH, length, dtype=torch.long)
    if side == "left":
        mask[1, :padding] = 0
    elif side == "right":
        mask[1, -padding:] = 0
    return mask


def parameters_of(function):
    return set(inspect.signature(function).parameters)


def images(config, names):
    """The ways in which models take a batch of images."""
    vision = part_of(config, "thinker_config", "vlm_config", "vision_config", "encoder")
    patch = setting(vision, "patch_size", default=16)
    size = setting(vision, "image_size", default=4 * patch)
    size = size if hasattr(vision, "patch_size") else min(size, 128)
    channels = setting(vision, "num_channels", "in_channels", default=3)
    pictures = torch.randn(BATCH, channels, size, size)
    frames = setting(vision, "num_frames", "frames_per_clip", default=2)
    clips = torch.randn(BATCH, min(frames, 8), channels, size, size)
    patches = torch.randn(BATCH, 16, channels * patch**2)
    sizes = torch.tensor([[size, size]] * BATCH)
    if grid := next(iter(names & {"image_grid_thw", "grid_thw"}), None):
        time = setting(vision, "temporal_patch_size", "patch_temporal", default=1)
        name = "pixel_values" if "pixel_values" in names else "hidden_states"
        rest = {grid: torch.tensor([[1, 4, 4]] * BATCH)}
        for merge in names & {"merge_sizes", "image_merge_sizes"}:
            rest[merge] = torch.tensor([2] * BATCH)
        yield {name: torch.randn(BATCH * 16, channels * time * patch**2), **rest}
        yield {name: patches.flatten(0, 1), **rest}
        yield {name: patches.view(-1, channels, patch, patch), **rest}
        yield {name: patches.view(1, -1, channels, patch, patch), **rest}
    elif "spatial_shapes" in names and "pixel_values" in names:
        shapes = torch.tensor([[4, 4], [2, 4]])
        mask = padding_mask(16, "right", 8)
        yield {"pixel_values": patches, "spatial_shapes": shapes, "pixel_attention_mask": mask}
    elif where := next(iter(names & {"image_position_ids", "pixel_position_ids"}), None):
        places = torch.cartesian_prod(torch.arange(6), torch.arange(6)).expand(BATCH, -1, -1)
        yield {"pixel_values": torch.rand(BATCH, 36, channels * patch**2), where: places}
    elif "aspect_ratio_ids" in names:
        tiles = vision.max_num_tiles
        yield {
            "pixel_values": torch.randn(BATCH, 1, tiles, channels, size, size),
            "aspect_ratio_ids": torch.ones(BATCH, 1, dtype=torch.long),
            "aspect_ratio_mask": padding_mask(tiles, "right", 1)[:, None],
        }
    elif "flattened_patches" in names:
        places = torch.randint(4, (BATCH, 16, 2))
        pixels = torch.randn(BATCH, 16, vision.patch_embed_hidden_size)
        yield {"flattened_patches": torch.cat([places, pixels], 2)}
    elif "pixel_values" in names:
        rest = {"image_sizes": sizes} if "image_sizes" in names else {}
        tiled = [pictures[:, None].repeat(1, count, 1, 1, 1) for count in (1, 2)]
        for pixels in (pictures, clips, *tiled, torch.randn(BATCH, channels, 128, 128)):
            yield {"pixel_values": pixels, **rest}
    elif "pixel_values_videos" in names:
        yield {"pixel_values_videos": clips}


def sounds(config, names, side):
    """The ways in which models take a batch of sounds."""
    audio = part_of(config, "thinker_config", "audio_config", "encoder_config", "encoder")
    bins = setting(
        audio,
        *("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim"),
        *("input_feat_size", "input_dim", "feature_size"),
        default=80,
    )
    masks = ("input_features_mask", "feature_attention_mask", "padding_mask", "attention_mask")
    mask_name = next((name for name in masks if name in names), None)
    if mask_name == "attention_mask" and "input_ids" in names:
        mask_name = None
    frames = 2 * setting(audio, "max_source_positions", default=50)
    layouts = []
    if "input_features" in names:
        layouts = [("input_features", (100, bins), 100), ("input_features", (bins, frames), frames)]
        layouts += [("input_features", (100, bins * stacked), 100) for stacked in (4, 7)]
        layouts += [("input_features", (bins, 100), 100), ("input_features", (1, 100, bins), 100)]
    if "input_values" in names:
        layouts += [("input_values", (6400,), 6400), ("input_values", (1, 19200), 19200)]
        layouts += [("input_values", (setting(audio, "max_length", default=100), bins), 100)]
    for name, shape, length in layouts:
        sound = {name: torch.randn(BATCH, *shape)}
        if mask_name:
            yield {**sound, mask_name: padding_mask(length, side and "right", length // 3)}
        yield sound


def placeholder_count(model, kind, media):
    """The tokens that the model wants in each prompt for these images or sounds."""
    owner = next(part for part in model.modules() if hasattr(part, f"get_{kind}_features"))
    get = getattr(owner, f"get_{kind}_features")
    if "qformer_input_ids" in parameters_of(get):
        return model.config.num_query_tokens
    features = get(**{name: media[name] for name in media.keys() & parameters_of(get)})
    if isinstance(features, dict):
        features = features.get("pooler_output", features.get("last_hidden_state"))
    return sum(rows.numel() // rows.shape[-1] for rows in features) // BATCH


def text(model, names, side, media):
    config = part_of(model.config, "thinker_config", "vlm_config")
    ids = torch.randint(3, 20, (BATCH, TOKENS))
    types = torch.zeros_like(ids)
    for kind, given in media.items():
        token = setting(config, f"{kind}_token_id", f"{kind}_token_index")
        if given and token is not None:
            has_features = any(hasattr(part, f"get_{kind}_features") for part in model.modules())
            count = placeholder_count(model, kind, given) if has_features else 1
            marks = torch.full((BATCH, count), token)
            ids = torch.cat([ids[:, :7], marks, ids[:, 7:]], 1)
            types = torch.cat([types[:, :7], (marks > 0) * (kind == "image"), types[:, 7:]], 1)
    inputs = {"input_ids": ids, "attention_mask": padding_mask(ids.shape[1], side)}
    if types.any():
        inputs |= dict.fromkeys(names & {"token_type_ids", "mm_token_type_ids"}, types)
    return inputs


def guess(model, side, choice):
    """`choice` is a pair of places among `images` and `sounds`; one past the end means none."""
    torch.manual_seed(2)
    names = parameters_of(model.forward)
    ways = {"image": images(model.config, names), "audio": sounds(model.config, names, side)}
    media = {
        kind: next(itertools.islice(ways[kind], place, None), {})
        for kind, place in zip(ways, choice, strict=True)
    }
    inputs = text(model, names, side, media) if "input_ids" in names else {}
    if "decoder_input_ids" in names:
        inputs["decoder_input_ids"] = torch.randint(3, 20, (BATCH, TOKENS - 3))
        inputs["decoder_attention_mask"] = padding_mask(TOKENS - 3, side, 3)
    inputs |= media["image"] | media["audio"]
    if change := entry_for(model.config.model_type, OWN_INPUTS, None):
        inputs |= change(model.config, inputs)
    return {name: value for name, value in inputs.items() if value is not ...}


def input_makers(model):
    """Functions from the side of the padding to inputs, those with the most media first."""
    names = parameters_of(model.forward)
    counts = len(list(images(model.config, names))), len(list(sounds(model.config, names, None)))
    choices = sorted(
        itertools.product(*(range(count + 1) for count in counts)),
        key=lambda choice: (choice[0] == counts[0]) + (choice[1] == counts[1]),
    )
    return [lambda side, choice=choice: guess(model, side, choice) for choice in choices]
