/* Reads the Python pickles in PyTorch's files as data. It knows numbers, strings, containers, storages and tensors,
 * calls nothing, and refuses a pickle that names any other class or function. */
#pragma once

#include "base/json.h"
#include "base/span.h"

/* Reads the pickle that starts `*bytes`, and moves past it. A dict becomes a JSON object, and a tuple or list an array.
 * A tensor becomes an array: PICKLED_TENSOR, its storage, its offset there, its sizes and its strides. A
 * storage is the array that PyTorch calls its persistent id, with the type named as in safetensors. The result is NULL
 * on failure, with an error that does not name the file. */
MUST_CHECK json_t *pickle_read(struct span *bytes, snug_error *error);

#define PICKLED_TENSOR "tensor"
enum { TENSOR_MARK, TENSOR_STORAGE, TENSOR_OFFSET, TENSOR_SIZES, TENSOR_STRIDES };
enum { STORAGE_MARK, STORAGE_TYPE, STORAGE_KEY, STORAGE_DEVICE, STORAGE_ELEMENTS, STORAGE_VIEW };

/* The size of an element of a storage's type, or 0 for a name that is no such type. */
int64_t pickled_type_bytes(const char *type);
