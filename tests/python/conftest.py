import jax
import matplotlib

jax.config.update("jax_enable_x64", True)
# These programs are small, so compiling them is nearly all of their time.
jax.config.update("jax_disable_most_optimizations", True)
matplotlib.use("agg")
