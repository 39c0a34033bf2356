"""Fine-tunes a Hugging Face language model on a text file with LoRA, and follows its sharpness."""

import argparse
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

import warmstart


def loss(module: Any, batch: Any) -> Any:
    return module(**{name: values.to(module.device) for name, values in batch.items()}).loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="in UTF-8")
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=32, help="in a row")
    parser.add_argument("--rows", type=int, default=12, help="the most to take from the text")
    parser.add_argument("--epochs", type=int, default=5)
    given = parser.parse_args()

    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
    tokens = torch.tensor(tokenizer(given.text.read_text("utf-8-sig"), verbose=False).input_ids)
    rows = [
        {"input_ids": row, "labels": row}
        for row in tokens.split(given.tokens)[: given.rows]
        if len(row) == given.tokens
    ]
    if not rows:
        parser.error(f"{given.text} has fewer than {given.tokens} tokens; lower --tokens")
    loader = torch.utils.data.DataLoader(rows, batch_size=4, shuffle=True)
    base = transformers.AutoModelForCausalLM.from_pretrained(given.model, dtype=torch.float32)
    net = peft.get_peft_model(base, peft.LoraConfig(r=4, task_type="CAUSAL_LM"))
    net.to("cuda" if torch.cuda.is_available() else "cpu").eval()  # without dropout
    optimizer = torch.optim.AdamW([w for w in net.parameters() if w.requires_grad], 1e-3)

    model = warmstart.from_torch(net, loss, data=loader)
    curve, step = warmstart.SharpnessCurve(), 0
    for _ in range(given.epochs):
        for batch in loader:
            optimizer.zero_grad()
            loss(net, batch).backward()
            optimizer.step()
            step += 1
        print(f"step {step}: {curve.add(step, model, optimizer)}", flush=True)
    given.out.mkdir(parents=True, exist_ok=True)
    curve.figure.save(given.out / "sharpness.svg")
    curve.to_frame().to_csv(given.out / "sharpness.csv", index=False)


if __name__ == "__main__":
    main()
