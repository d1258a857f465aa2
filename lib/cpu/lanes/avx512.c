#define LANES_TABLE lanes_avx512
#include "cpu/lanes/table.h"
