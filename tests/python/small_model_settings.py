"""What the rules of small_models.py do not find."""

CLASSES = {
    "musicgen": "MusicgenForConditionalGeneration",
    "musicgen_melody": "MusicgenMelodyForConditionalGeneration",
    "pp_ocrv5_mobile_rec": "PPOCRV5MobileRecForTextRecognition",
    "pp_ocrv5_server_rec": "PPOCRV5ServerRecForTextRecognition",
    "pp_ocrv6_small_rec": "PPOCRV6SmallRecForTextRecognition",
    "encoder-decoder": "EncoderDecoderModel",
    "speech-encoder-decoder": "SpeechEncoderDecoderModel",
    "vision-encoder-decoder": "VisionEncoderDecoderModel",
}

# The types of the parts that have no default.
PARTS = {
    "gemma4_assistant": {"text_config": "gemma4_text"},
    "encoder-decoder": {"encoder": "bert", "decoder": "gpt2"},
    "speech-encoder-decoder": {"encoder": "wav2vec2", "decoder": "gpt2"},
    "vision-encoder-decoder": {"encoder": "vit", "decoder": "gpt2"},
    "vision-text-dual-encoder": {"vision_config": "vit", "text_config": "bert"},
    "gemma4": {"vision_config": "gemma4_vision"},
    "diffusion_gemma": {"text_config": "diffusion_gemma_text", "vision_config": "gemma4_vision"},
    "gemma4_unified_assistant": {"text_config": "gemma4_unified_text"},
    "granite4_vision": {"text_config": "granite4_vision_text"},
    "rag": {"question_encoder": "dpr", "generator": "bart"},
    **{
        name: {"text_encoder": "t5", "audio_encoder": "encodec", "decoder": f"{name}_decoder"}
        for name in ("musicgen", "musicgen_melody")
    },
}

MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 32}
CROSS = {"decoder": {"is_decoder": True, "add_cross_attention": True}}
# A key may name several types, and `...` removes a setting.
SETTINGS = {
    # By default, these have no attention among their first layers.
    "bamba": {**MAMBA, "attn_layer_indices": [1]},
    "granitemoehybrid": {**MAMBA, "layer_types": ["linear_attention", "full_attention"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"], "attention_window_size": 5},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "patchtsmixer": {"self_attn": True},
    "zamba": {
        "num_hidden_layers": 3,
        "layers_block_type": ["linear_attention", "hybrid", "hybrid"],
        "attention_hidden_size": 128,
        "attention_head_dim": 32,
    },
    # The rest.
    "align": {"projection_dim": 64, "vision_config": {"width_coefficient": 1.0}},
    "blip-2 instructblip instructblipvideo": {"image_token_index": 30, "video_token_index": 30},
    "blt": {"num_hidden_layers": 2},
    "chameleon emu3": {"vocabulary_map": {"<image>": 30, "<|extra_200|>": 31}},
    "cohere_compass_text": {
        "rope_parameters": {
            "full_attention": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "mrope_section": [2, 2, 4],
            }
        }
    },
    "dbrx": {
        "attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"_name_or_path": ..., "output_attentions": ...},
    },
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", "sparse"]},
    "deepseek_v4": {
        "o_groups": 2,
        "qk_rope_head_dim": ...,
        "compress_rates": {"heavily_compressed_attention": 6},
    },
    "depth_pro": {"patch_size": 56, "intermediate_hook_ids": [1, 0], "merge_padding_value": 0},
    "encoder-decoder speech-encoder-decoder vision-encoder-decoder": {
        **CROSS,
        "decoder_start_token_id": 1,
    },
    "esm": {"pad_token_id": 1, "mask_token_id": 2},
    "falcon_h1": {**MAMBA, "mamba_d_ssm": 128},
    "gemma4_assistant": {
        "text_config": {
            "hidden_size_per_layer_input": 0,
            "vocab_size_per_layer_input": 0,
            "num_kv_shared_layers": 2,
        }
    },
    "glm4v_text glm_image_text glm_ocr_text hunyuan_vl_text": {
        "rope_parameters": {"mrope_section": [2, 2, 4]}
    },
    "glm5_next_text": {"index_topk": 4, "index_kpool": 2},
    "granite4_vision": {
        "downsample_rate": "1/2",
        "deepstack_layer_map": [[-1, 0]],
        "spatial_target_layers": [1] * 4,
    },
    "hrm_text": {"num_hidden_layers": 8, "num_layers_per_stack": 1},
    "kosmos-2": {"latent_query_num": 4},
    "lightglue": {"hidden_size": 64, "intermediate_size": 128},
    "llama4_vision_model": {"intermediate_size": 256},
    "lw_detr": {
        "projector_scale_factors": [1.0],
        "projector_in_channels": ...,
        "num_feature_levels": ...,
        "backbone_config": {"image_size": 128},
    },
    "mimi": {"num_quantizers": 4},  # Each one is a chance that rounding picks another code.
    "mistral4": {"head_dim": 32, "rope_parameters": {"partial_rotary_factor": 0.5}},
    "moonshine_streaming": {"num_key_value_heads": 4},
    "moshi_depth": {"num_codebooks": 14},
    "neucodec xcodec2": {"encoder_hidden_size": 4, "quantization_dim": 128},
    "pix2struct_text_model": {"initializer_range": 0.02},
    "phi4_multimodal_audio": {"input_size": 80, "nemo_final_size": 10},
    "qwen2_5_omni_dit": {"enc_channels": [64, 64, 64, 64, 192]},
    "qwen2_5_omni_thinker qwen3_omni_moe_thinker": {"vision_start_token_id": 29},
    "qwen3_omni_moe_talker_text": {"shared_expert_intermediate_size": 64},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": 4,
        "indexer_compress_ratio": 2,
    },
    "sam": {
        "vision_config": {"num_pos_feats": 32},
        "prompt_encoder_config": {"image_embedding_size": ...},
    },
    "sam2": {"prompt_encoder_config": {"image_size": 256}},
    "sam2_vision_model": {"backbone_feature_sizes": [[64, 64], [32, 32], [16, 16]]},
    "sam3_tracker": {"vision_config": {"backbone_feature_sizes": [[16, 16], [8, 8], [4, 4]]}},
    "step3p5": {"sliding_window": 5},
    "superpoint": {"keypoint_decoder_dim": 65, "max_keypoints": 16},
    "swin": {"num_heads": [2, 2, 4, 4], "window_size": 2},
    "t5gemma2_decoder t5gemma2_encoder t5gemma2_text": {"dropout_rate": 0.0},
    "xcodec": {"codebook_dim": 128},
    "xmod": {"default_language": "en_XX"},
    "yolos": {"image_size": [64, 64]},
    "zamba2": {
        "mamba_headdim": ...,
        "attention_hidden_size": ...,
        "attention_head_dim": ...,
        "kv_channels": ...,
        "chunk_size": 8,
    },
}


# Where eager attention is itself wrong, SDPA is the reference.
REFERENCES = {
    # They hand BERT a boolean mask, which eager attention adds to the scores, so it hides nothing.
    "grounding-dino mm-grounding-dino": {
        "": "eager",
        "backbone_config": "eager",
        "text_config": "sdpa",
    },
    # Eager attention gives NaN for their rows that are all -inf.
    "canary cohere_asr": {"": "eager", "decoder_config": "eager", "encoder_config": "sdpa"},
    "nemotron3_5_asr nemotron_asr_streaming nemotron_asr_streaming_encoder": "sdpa",
    "parakeet_ctc parakeet_encoder parakeet_rnnt parakeet_tdt": "sdpa",
    # It has no eager attention.
    "qwen2_5_omni_dit": "sdpa",
}

REASONS = {
    "it needs timm": """fast_vlm gemma3n gemma3n_vision omdet-turbo pe_audio_video
        pe_audio_video_encoder pe_video pe_video_encoder perception_lm
        timm_backbone timm_wrapper""",
    "it needs SciPy": "eomt eomt_dinov3 inkling_mm_model videomt",
    "it needs natten, detectron2 or torchaudio": "dinat layoutlmv2 higgs_audio_v2_tokenizer",
    "its default settings come from the network": "edgetam edgetam_vision_model",
    "it needs a video session": "edgetam_video sam2_video sam3_tracker_video sam3_video",
    "it takes the inner state of a model that the sweep runs": """blt_global_transformer
        blt_local_decoder blt_local_encoder florence_vision kosmos_2_5_vision_model
        minicpmv4_6_vision""",
    "it chains several models, and has no inputs yet": """qwen2_5_omni qwen2_5_omni_token2wav
        qwen3_omni_moe""",
    "it has no small settings yet": """esmfold2 pp_doclayout_v2 pp_ocrv5_server_det
        pp_ocrv6_medium_det""",
    "with random weights, its attention hardly changes its result": "pp_ocrv5_mobile_rec",
}
NOT_RUN = {name: reason for reason, names in REASONS.items() for name in names.split()}


def entry_for(model_type, table, default):
    return next((entry for types, entry in table.items() if model_type in types.split()), default)
