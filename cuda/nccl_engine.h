/* Collectives on GPUs. */
#pragma once

#include "backend/engine.h"

extern const nccl_table nccl_functions;
