"""Write new weights into a copy of a network, and check that the copy runs and saves them."""

import copy
import sys
from typing import Any

import torch
from torch import Tensor, nn

from ._batches import Forward, evaluating
from ._head import HeadReader
from ._weights import HeadWeights


def check_editable(model: nn.Module, name: str) -> None:
    """Refuse a head whose weights would not keep an edit, or would pass it on to another layer."""
    if any(weight.is_meta for weight in model.parameters()):
        raise ValueError(
            "Some of the model is offloaded, so it cannot be copied. Use fastbias.deep.offsets, "
            "or load it without offloading."
        )
    head = model.get_submodule(name)
    for kind in ("weight", "bias"):
        parameter = getattr(head, kind, None)
        owners = sum(own is parameter for m in model.modules() for own in m.parameters(False))
        if parameter is not None and owners != 1:
            cause = "is shared with another layer" if owners else "is computed from other tensors"
            raise ValueError(
                f"The {kind} of head {name!r} {cause}, so it cannot be edited. "
                "Use fastbias.deep.offsets, or give the head a parameter of its own first."
            )
    if not _is_saved(model, head):
        raise ValueError(
            f"Head {name!r} is not part of the PEFT adapter, so save_pretrained would lose the "
            "edit. Pass model.merge_and_unload() instead, or make the adapter with "
            'task_type="SEQ_CLS" or with the head in modules_to_save.'
        )


def _is_saved(model: nn.Module, head: nn.Module) -> bool:
    """Say whether each PEFT model around the head counts it among the few tensors it saves."""
    peft = sys.modules.get("peft")
    if peft is None:
        return True
    owner: Any
    for owner in model.modules():
        # The flag marks a Transformers model that was given an adapter by `add_adapter`.
        adapted = isinstance(owner, peft.PeftModel) or vars(owner).get("_hf_peft_config_loaded")
        if adapted and head in owner.modules():
            saved = {
                tensor.data_ptr()
                for adapter in owner.peft_config
                for tensor in peft.get_peft_model_state_dict(
                    owner, adapter_name=adapter, save_embedding_layers=False
                ).values()
            }
            if any(parameter.data_ptr() not in saved for parameter in head.parameters()):
                return False
    return True


def edited_copy(
    model: nn.Module, name: str, weights: HeadWeights, batch: Any, forward: Forward | None
) -> nn.Module:
    """Return a copy whose head has `weights`, having seen them give its logits on `batch`."""
    # A tensor that a module computed and kept, as weight_norm does, refuses deepcopy.
    kept = (value for module in model.modules() for value in vars(module).values())
    memo = {id(t): t.detach().clone() for t in kept if isinstance(t, Tensor) and not t.is_leaf}
    with torch.inference_mode(False):  # or the copy could never be trained again
        twin = copy.deepcopy(model, memo)
        head: Any = twin.get_submodule(name)
        edits = [(head.weight, weights.weight.reshape(head.weight.shape))]
        edits += [] if weights.bias is None else [(head.bias, weights.bias)]
        for own, new in edits:
            own.detach().copy_(new)
    # The original is guarded too, in case the copy calls it.
    with evaluating(model), evaluating(twin), torch.no_grad():
        try:
            HeadReader(twin, name, forward).read(batch)
        except ValueError as error:
            raise _no_effect(name) from error
    if not all(torch.equal(own, new) for own, new in edits):
        raise _no_effect(name)
    return twin


def _no_effect(name: str) -> ValueError:
    return ValueError(
        f"A copy of the model does not take its logits from its own edited head {name!r}, so the "
        "edit would have no effect. A function may still be bound to the original: after "
        "model.forward = torch.compile(model.forward), run `del model.forward` and compile the "
        "result instead. A forward= function must call the model that it is given."
    )
