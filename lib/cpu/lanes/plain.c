#define LANES_TABLE lanes_plain
#include "cpu/lanes/table.h"
