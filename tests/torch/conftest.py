import torch

# curvlinops imports linear_operator, which needs a decorator that PyTorch has dropped.
vars(torch.jit).setdefault("script", lambda function: function)
