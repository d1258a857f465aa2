// How the NCCL stand-in's ranks reach each other: a file that all of them write to. It works across
// network namespaces, and no call waits.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace emulator {

class board {
  public:
    enum class progress { done, waiting, peer_died, failed };

    board(std::string path, int rank, int ranks);
    ~board();
    board(const board &) = delete;
    board &operator=(const board &) = delete;

    // Call it with the same `own` until it is no longer waiting. Then `all` has each rank's bytes.
    progress exchange(const std::vector<char> &own, std::vector<std::vector<char>> &all);

  private:
    // In the file, for each rank. The counts are of exchanges.
    struct seat {
        uint64_t posted, taken, size;
    };

    progress await_all(uint64_t seat::*count, uint64_t wanted) const;

    std::string path;
    int rank, ranks, file;
    seat *seats = nullptr;
};

} // namespace emulator
