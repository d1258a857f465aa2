#include "nccl_board.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace emulator {
namespace {

constexpr off_t SEAT_BYTES = 4096;

// The file is sparse.
off_t data_of(int rank) {
    return off_t{rank + 1} << 30;
}

// A rank holds a lock on its own byte, which goes when its process does.
flock lock_of(int rank) {
    return {F_WRLCK, SEEK_SET, rank, 1, 0};
}

uint64_t load(const uint64_t &count) {
    return __atomic_load_n(&count, __ATOMIC_ACQUIRE);
}

} // namespace

board::board(std::string its_path, int its_rank, int its_ranks)
    : path(std::move(its_path)), rank(its_rank), ranks(its_ranks),
      file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
    flock lock = lock_of(rank);
    if (file < 0 || ranks * off_t{sizeof(seat)} > SEAT_BYTES ||
        fcntl(file, F_OFD_SETLK, &lock) != 0 || pwrite(file, "", 1, SEAT_BYTES) != 1)
        return;
    void *map = mmap(nullptr, SEAT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    seats = map == MAP_FAILED ? nullptr : static_cast<seat *>(map);
}

board::~board() {
    if (!seats || seats[rank].taken == 0)
        unlink(path.c_str());
    if (seats)
        munmap(seats, SEAT_BYTES);
    if (file >= 0)
        close(file);
}

board::progress board::await_all(uint64_t seat::*count, uint64_t wanted) const {
    progress result = progress::done;
    for (int other = 0; other < ranks; other++) {
        if (load(seats[other].*count) >= wanted)
            continue;
        flock lock = lock_of(other);
        bool has_come = load(seats[other].posted) > 0;
        if (has_come && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK &&
            load(seats[other].*count) < wanted)
            return progress::peer_died;
        result = progress::waiting;
    }
    return result;
}

board::progress board::exchange(const std::vector<char> &own, std::vector<std::vector<char>> &all) {
    if (!seats)
        return progress::failed;
    seat &mine = seats[rank];
    uint64_t number = mine.taken + 1;
    if (mine.posted < number) {
        if (progress last = await_all(&seat::taken, number - 1); last != progress::done)
            return last;
        if (pwrite(file, own.data(), own.size(), data_of(rank)) != ssize_t(own.size()))
            return progress::failed;
        mine.size = own.size();
        __atomic_store_n(&mine.posted, number, __ATOMIC_RELEASE);
    }
    if (progress now = await_all(&seat::posted, number); now != progress::done)
        return now;
    all.resize(size_t(ranks));
    for (int other = 0; other < ranks; other++) {
        std::vector<char> &theirs = all[size_t(other)];
        theirs.resize(seats[other].size);
        if (pread(file, theirs.data(), theirs.size(), data_of(other)) != ssize_t(theirs.size()))
            return progress::failed;
    }
    if (number == 1) // every rank has it open now
        unlink(path.c_str());
    __atomic_store_n(&mine.taken, number, __ATOMIC_RELEASE);
    return progress::done;
}

} // namespace emulator
