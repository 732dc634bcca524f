"""A few fixed texts, whose vectors are a model's fingerprint."""

from kb.display.catalogue import say
from kb.errors import ModelError
from kb.store.arrays import Array

# Model-written texts of all lengths. Their vectors tell one model from another, calibrate and check the export, and
# stand in for the corpus's mean vector while a home is small.
PROBES = (
    "Training stops after a few steps\nRuntimeError: CUDA out of memory. Tried to allocate more than is free",
    "安装之后导入失败\nImportError: libcudart.so: cannot open shared object file",
    "crash",
    "How do I change the default port of the development server?",
    "如何在多张显卡上做推理？文档里没有找到示例。",
    "Build fails on Windows\nerror C2039: 'min' is not a member of 'std'",
    "页面滚动时图片闪烁，只在安卓手机上出现",
    "Feature request: let the settings be read from environment variables",
    "TypeError: Cannot read properties of undefined (reading 'length')",
    "导出的模型结果和训练时不一致，精度下降很多",
    "The documentation of the sort option is out of date",
    "java.lang.NullPointerException when the list is empty",
    "升级到新版本以后登录一直超时 😕",
    "panic: runtime error: index out of range [3] with length 3",
    "Memory grows with every request until the process is killed. " * 12,
    "数据集的标注格式应该是什么样的？" * 12,
)

# The least cosine between two runs of one model: both in float32, or one of them in half precision or 8 bits.
EXACT, ROUNDED = 0.9999, 0.99


def agrees(vectors: Array, probes: Array, cosine: float = ROUNDED) -> bool:
    """Whether two sets of probe vectors come from one model."""
    return vectors.shape == probes.shape and bool((vectors * probes).sum(axis=1).min() >= cosine)


def model_changed(name: str) -> ModelError:
    return ModelError(
        say("The model {model} is no longer the one that built this index; run `kb index --rebuild`.", model=name)
    )
