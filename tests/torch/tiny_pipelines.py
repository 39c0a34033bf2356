"""Tiny random models and subjects for stable_diffusion.py. As a script, it takes their folder."""

import sys
from pathlib import Path
from string import ascii_lowercase

import diffusers
import numpy as np
import torch
import transformers
from PIL import Image

PROMPTS = """Classes

subject_name,class
bear_plushie,stuffed animal
dog,dog
vase,vase

Prompts

Object Prompts

prompt_list = [
'a {0} {1} in a box'.format(unique_token, class_token),
'a tall {0} {1}'.format(unique_token, class_token)
]

Live Subject Prompts

prompt_list = [
'a {0} {1} in a box'.format(unique_token, class_token),
'a sleepy {0} {1}'.format(unique_token, class_token)
]
"""
WORDS = [
    *ascii_lowercase,
    *(f"{c}</w>" for c in ascii_lowercase),
    "<|startoftext|>",
    "<|endoftext|>",
]
LAYERS = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
}
TEXT = LAYERS | {
    "vocab_size": len(WORDS),
    "max_position_embeddings": 32,
    "projection_dim": 8,
    "bos_token_id": len(WORDS) - 2,
    "eos_token_id": len(WORDS) - 1,
    "pad_token_id": len(WORDS) - 1,
}


def tokenizer():
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    return transformers.CLIPTokenizer(vocabulary, [], model_max_length=32)


def autoencoder(**scaling):
    return diffusers.AutoencoderKL(
        block_out_channels=(4, 4),
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        norm_num_groups=2,
        **scaling,
    )


def sd1():
    unet = diffusers.UNet2DConditionModel(
        sample_size=4,
        block_out_channels=(8, 8),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        mid_block_type=None,
        layers_per_block=1,
        norm_num_groups=2,
        cross_attention_dim=8,
        attention_head_dim=2,
    )
    scheduler = diffusers.PNDMScheduler(
        1000, 0.00085, 0.012, "scaled_linear", skip_prk_steps=True, steps_offset=1
    )
    encoder = transformers.CLIPTextModel(transformers.CLIPTextConfig(**TEXT))
    return diffusers.StableDiffusionPipeline(
        autoencoder(), encoder, tokenizer(), unet, scheduler, None, None, None, False
    )


def sd3():
    transformer = diffusers.SD3Transformer2DModel(
        sample_size=4,
        in_channels=4,
        out_channels=4,
        num_layers=3,
        attention_head_dim=4,
        num_attention_heads=2,
        joint_attention_dim=16,
        caption_projection_dim=8,
        pooled_projection_dim=16,
        pos_embed_max_size=8,
    )
    pieces = [(piece, -1.0) for piece in ("<pad>", "</s>", "<unk>", "▁", *ascii_lowercase)]
    t5 = transformers.T5Config(
        vocab_size=len(pieces), d_model=16, d_kv=4, d_ff=8, num_layers=1, num_heads=2
    )
    clip = transformers.CLIPTextConfig(**TEXT)
    return diffusers.StableDiffusion3Pipeline(
        transformer,
        diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
        autoencoder(scaling_factor=1.5, shift_factor=0.3),
        transformers.CLIPTextModelWithProjection(clip),
        tokenizer(),
        transformers.CLIPTextModelWithProjection(clip),
        tokenizer(),
        transformers.T5EncoderModel(t5),
        transformers.T5Tokenizer(pieces, extra_ids=0),
    )


def save_clip(folder):
    vision = LAYERS | {"image_size": 8, "patch_size": 4}
    config = transformers.CLIPConfig(text_config=TEXT, vision_config=vision, projection_dim=8)
    transformers.CLIPModel(config).save_pretrained(folder)
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 8}, crop_size=8)
    transformers.CLIPProcessor(images, tokenizer()).save_pretrained(folder)


def save_all(folder):
    torch.manual_seed(0)
    sd1().save_pretrained(folder / "sd1")
    sd3().save_pretrained(folder / "sd3")
    save_clip(folder / "clip")
    save_clip(folder / "pickscore")
    random = np.random.default_rng(0)
    for name, count in {"bear_plushie": 4, "dog": 5, "vase": 6}.items():
        (folder / "subjects" / name).mkdir(parents=True, exist_ok=True)
        for i in range(count):
            pixels = random.integers(256, size=(12, 10, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / "subjects" / name / f"{i:02}.jpg")
    (folder / "subjects" / "prompts_and_classes.txt").write_text(PROMPTS)


if __name__ == "__main__":
    save_all(Path(sys.argv[1]))
