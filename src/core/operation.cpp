#include "core/operation.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/overlap.hpp"
#include "core/sized_struct.hpp"

namespace foveal::core {
namespace {

template <class Struct>
Operation validate_as(const foveal_operation* given) {
  return validate(read_sized_struct<Struct>(given, given->struct_size));
}

Operation validate_by_kind(const foveal_operation* given) {
  switch (given->kind) {
    case FOVEAL_OPERATION_ATTEND: return validate_as<foveal_attend>(given);
    case FOVEAL_OPERATION_SUMMARIZE_MASK: return validate_as<foveal_summarize_mask>(given);
    case FOVEAL_OPERATION_MERGE: return validate_as<foveal_merge>(given);
    case FOVEAL_OPERATION_APPEND: return validate_as<foveal_append>(given);
    case FOVEAL_OPERATION_NORM_ROTARY: return validate_as<foveal_norm_rotary>(given);
    case FOVEAL_OPERATION_COPY_ROWS: return validate_as<foveal_copy_rows>(given);
    case FOVEAL_OPERATION_POOL: return validate_as<foveal_pool>(given);
    case FOVEAL_OPERATION_SCORE: return validate_as<foveal_score>(given);
    case FOVEAL_OPERATION_TOP_K: return validate_as<foveal_top_k>(given);
    case FOVEAL_OPERATION_SELECT: return validate_as<foveal_select>(given);
    default: break;
  }
  fail(FOVEAL_ERROR_INVALID_ARGUMENT,
       "kind has the unknown value {}; start the struct with FOVEAL_ATTEND or its like",
       int{given->kind});
}

void check_trait(const Trait& prepared, std::int64_t value) {
  if (prepared.rule == Trait::at_most) {
    require(value <= prepared.value, "{} is {}, but was prepared as at most {}", prepared.name,
            value, prepared.value);
  } else if (prepared.rule == Trait::same) {
    require(value == prepared.value, "{} is {}, but was prepared as {}", prepared.name, value,
            prepared.value);
  } else {
    require(value == prepared.value ||
                prepared.rule == (value != 0 ? Trait::stays_true : Trait::stays_false),
            "{} is {}, but was prepared as {}", prepared.name, value != 0, prepared.value != 0);
  }
}

Traits traits_of(const Operation& operation) {
  return std::visit([](const auto& typed) { return typed.traits(); }, operation);
}

}  // namespace

void check_outputs_stand_alone(const std::vector<const Tensor*>& tensors) {
  for (const Tensor* output : tensors) {
    if (output->access == Access::read || output->is_empty()) continue;
    for (const Tensor* other : tensors) {
      if (other->is_empty()) continue;
      // An input in host memory has been copied before any output is written.
      if (other->host != nullptr && other->access == Access::read) continue;
      require(other == output || !spoils(*output, *other), "{} overlaps {} in {}", output->name,
              other->name, output->buffer ? "their buffer" : "memory");
    }
  }
}

Operation validate(const foveal_operation* given) {
  require(given != nullptr, "the pointer to it is null");
  Operation operation = validate_by_kind(given);
  check_outputs_stand_alone(tensors_of(std::as_const(operation)));
  return operation;
}

std::vector<Tensor*> tensors_of(Operation& operation) {
  return std::visit([](auto& typed) { return typed.tensors(typed); }, operation);
}

std::vector<const Tensor*> tensors_of(const Operation& operation) {
  return std::visit([](const auto& typed) { return typed.tensors(typed); }, operation);
}

Tensor* status_of(Operation& operation) {
  return std::visit(
      [](auto& typed) -> Tensor* {
        if constexpr (requires { typed.status; }) return &typed.status;
        return nullptr;
      },
      operation);
}

std::vector<std::int64_t> planning_key(const Operation& operation) {
  constexpr std::size_t usual_size = 128;
  std::vector<std::int64_t> key;
  key.reserve(usual_size);
  key.push_back(static_cast<std::int64_t>(operation.index()));
  for (const Trait& trait : traits_of(operation)) key.push_back(trait.value);
  for (const Tensor* tensor : tensors_of(operation)) {
    key.push_back(tensor->dtype);
    if (!*tensor) continue;
    // A repeated axis is told by its sign.
    for (const Axis axis : {sequence_axis, head_axis, token_axis, channel_axis})
      key.push_back(tensor->strides[axis] != 0 ? tensor->shape[axis] : -tensor->shape[axis]);
  }
  std::visit(
      [&](const auto& typed) {
        if constexpr (requires { typed.window; })
          key.insert(key.end(), {typed.window.left, typed.window.right});
        if constexpr (requires { typed.tuning; })
          key.insert(key.end(), typed.tuning.tunables.begin(), typed.tuning.tunables.end());
      },
      operation);
  return key;
}

void check_covers(const Operation& signature, const Operation& call) {
  const Traits prepared_traits = traits_of(signature);
  const Traits call_traits = traits_of(call);
  for (std::size_t index = 0; index < call_traits.size(); ++index) {
    check_trait(prepared_traits[index], call_traits[index].value);
  }
  const std::vector<const Tensor*> prepared = tensors_of(signature);
  const std::vector<const Tensor*> given = tensors_of(call);
  const auto state = [](const Tensor* tensor) {
    return *tensor ? name_of(tensor->dtype) : "absent";
  };
  for (std::size_t index = 0; index < given.size(); ++index) {
    require(given[index]->dtype == prepared[index]->dtype, "{} is {}, but was prepared as {}",
            given[index]->name, state(given[index]), state(prepared[index]));
  }
}

}  // namespace foveal::core
