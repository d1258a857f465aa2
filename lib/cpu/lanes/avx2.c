#define LANES_TABLE lanes_avx2
#include "cpu/lanes/table.h"
