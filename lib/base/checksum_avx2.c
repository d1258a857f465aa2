#include "base/checksum_code.h"

const checksum_code checksum_avx2 = {whole, step};
