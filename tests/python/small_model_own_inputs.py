"""The inputs that small_model_inputs.py does not guess."""

import torch


def noise(*shape):
    return torch.randn(2, *shape)


def ids(*shape):
    return torch.randint(3, 20, (2, *shape))


def series(config, _):
    length = config.context_length + max(config.lags_sequence)
    return {
        "past_values": noise(length),
        "past_time_features": noise(length, 0),
        "past_observed_mask": torch.ones(2, length),
        "future_values": noise(config.prediction_length),
        "future_time_features": noise(config.prediction_length, 0),
    }


def with_image_tokens(config, given):
    tokens = ids(14)
    tokens[:, -config.num_query_tokens :] = 30
    question = {"qformer_input_ids": ids(5)} if "instruct" in config.model_type else {}
    return {"input_ids": tokens, "attention_mask": given["attention_mask"][:, :14], **question}


def shared_states(config, _):
    text = config.text_config
    layers = dict(zip(text.layer_types, text.per_layer_config, strict=True))
    states = {
        kind: [noise(own.num_key_value_heads, 9, own.head_dim) for _ in "kv"]
        for kind, own in layers.items()
    }
    return {
        "input_ids": ...,
        "attention_mask": ...,
        "inputs_embeds": noise(1, 2 * config.backbone_hidden_size),
        "position_ids": torch.full((2, 1), 9),
        "shared_kv_states": states,
    }


# Each takes the configuration and the guessed inputs, and gives the changes. `...` removes one.
OWN_INPUTS = {
    "autoformer informer time_series_transformer": series,
    "blip-2 instructblip instructblipvideo": with_image_tokens,
    "blip_2_qformer": lambda *_: {
        "query_embeds": noise(8, 64),
        "encoder_hidden_states": noise(9, 64),
    },
    "chameleon emu3 glm_image": lambda *_: {"pixel_values": ...},
    "csm_depth_decoder_model": lambda *_: {
        "input_ids": ids(4),
        "attention_mask": ...,
        "backbone_last_hidden_state": noise(64),
    },
    "decision_transformer": lambda config, _: {
        "states": noise(5, config.state_dim),
        "actions": noise(5, config.act_dim),
        "returns_to_go": noise(5, 1),
        "timesteps": ids(5),
    },
    "depth_pro": lambda *_: {"pixel_values": noise(3, 224, 224)},
    "dia": lambda config, _: {"decoder_input_ids": ids(11, config.decoder_config.num_channels)},
    "gemma4_assistant gemma4_unified_assistant": shared_states,
    "idefics": lambda config, given: {
        "pixel_values": noise(1, 3, *[config.vision_config.image_size] * 2),
        "image_attention_mask": torch.ones(*given["input_ids"].shape, 1),
    },
    "idefics2_perceiver": lambda *_: {"context": noise(9, 64), "attention_mask": torch.ones(2, 9)},
    "kosmos-2": lambda config, given: {
        "image_embeds_position_mask": (torch.arange(14) > 9).expand(2, -1)
    },
    "kyutai_speech_to_text": lambda *_: {"input_ids": ids(14, 5)},
    "lightglue": lambda *_: {"pixel_values": torch.rand(2, 2, 3, 64, 64)},
    "moshi_depth": lambda *_: {"last_hidden_state": noise(14, 64)},
    "muse_glimmer_assistant": lambda config, _: {
        "noise_embeds": noise(4, 64),
        "context_hidden_states": noise(9, 64 * len(config.target_layer_ids)),
    },
    "musicgen musicgen_melody": lambda *_: {
        "decoder_input_ids": ids(4, 11).flatten(0, 1),
        "input_values": ...,
        "input_features": ...,
    },
    "musicgen_decoder musicgen_melody_decoder": lambda *_: {"input_ids": ids(4, 14).flatten(0, 1)},
    "neucodec xcodec2": lambda *_: {
        "input_values": noise(1, 6400),
        "input_features": noise(20, 64),
        "padding_mask": ...,
        "input_features_mask": ...,
    },
    "oneformer": lambda config, _: {"task_inputs": ids(config.task_seq_len)},
    "patchtst patchtsmixer": lambda config, _: {"past_values": noise(config.context_length, 1)},
    "phi4_multimodal_audio": lambda *_: {"hidden_states": noise(100, 80), "mask": None},
    "pi0": lambda config, given: {
        "state": noise(32),
        "noise": noise(50, 32),
        "timestep": torch.rand(2),
        "pixel_values": noise(1, 3, 56, 56),
        "pixel_attention_mask": torch.ones(2, 1, dtype=torch.bool),
    },
    "qwen2_5_omni_audio_encoder qwen3_omni_moe_audio_encoder": lambda *_: {
        "input_features": torch.randn(128, 260),
        "feature_lens": torch.tensor([200, 60]),
    },
    "qwen2_5_omni_dit": lambda config, _: {
        "hidden_states": noise(60, config.mel_dim),
        "condition_vector": noise(60, config.mel_dim),
        "speaker_embedding": noise(60, config.enc_emb_dim),
        "quantized_code": ids(30),
        "time_step": torch.rand(2),
        "apply_cfg": False,
    },
    "qwen3_omni_moe_talker_code_predictor qwen3_omni_moe_talker_text": lambda *_: {
        "input_ids": ...,
        "inputs_embeds": noise(14, 64),
    },
    "rag": lambda *_: {
        "context_input_ids": ids(5, 9).flatten(0, 1),
        "context_attention_mask": torch.ones(10, 9),
        "doc_scores": noise(5),
    },
    "sam2": lambda *_: {"pixel_values": noise(3, 256, 256)},
    "speech-encoder-decoder": lambda *_: {"inputs": noise(6400)},
    "t5gemma2_decoder": lambda *_: {"encoder_hidden_states": noise(9, 64)},
    "timesfm": lambda *_: {
        "past_values": noise(128),
        "past_values_padding": torch.zeros(2, 128),
        "freq": ids(1) * 0,
    },
    "timesfm2_5": lambda *_: {"past_values": noise(128)},
    "udop": lambda *_: {"bbox": torch.rand(2, 14, 4)},
    "vitmatte": lambda *_: {"pixel_values": noise(4, 64, 64)},
    "vitpose vitpose_backbone": lambda *_: {"pixel_values": noise(3, 256, 192)},
    "voxtral_realtime": lambda *_: {"input_features": noise(128, 14 * 8), "input_ids": ids(14)},
    "voxtral_realtime_text": lambda *_: {"t_cond": noise(1, 64)},
    "xclip_vision_model": lambda *_: {"pixel_values": noise(2, 3, 128, 128).flatten(0, 1)},
}
