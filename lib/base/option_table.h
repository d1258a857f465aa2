/* Every option, once. settings.h makes a struct member of each, and options.c the public table.
 *
 * OPTION(name, topic, kind, detail, default, readers, help)
 *
 * `detail` is RANGE(lowest, highest) for the kinds that are numbers, and CHOICES("a|b") for CHOICE
 * and FIELD_CHOICE; a choice's position is its value, so the enums of settings.h follow suit. */

/* clang-format off */
OPTION(shuffle, "Order", BOOL, NONE, "true", LOADER,
       "Shuffle each epoch; without buckets, as PyTorch's DistributedSampler does.")
OPTION(seed, "Order", INTEGER, RANGE(INT64_MIN, INT64_MAX), "0", LOADER | COLLATOR | WRITER | GROUP,
       "Seed of the shuffle and of every other draw. Give every rank the same one.")
OPTION(epoch, "Order", INTEGER, RANGE(0, INT64_MAX / 2), "0", LOADER,
       "The epoch to start with.")
OPTION(rank, "Order", INTEGER, RANGE(0, INT32_MAX), NULL, LOADER | COLLATOR | GROUP | CONVERTER,
       "This process's rank; needs world_size. Default: from the launcher.")
OPTION(world_size, "Order", INTEGER, RANGE(1, INT32_MAX), NULL, LOADER | COLLATOR | GROUP | CONVERTER,
       "The number of ranks; needs rank unless it is 1. Default: from the launcher.")
OPTION(local_rank, "Order", INTEGER, RANGE(0, INT32_MAX), NULL, LOADER | COLLATOR | GROUP,
       "The rank within this machine, which picks the GPU. Default: from the launcher.")
OPTION(tail, "Order", CHOICE, CHOICES("repeat|drop|uneven"), "repeat", LOADER,
       "When the ranks do not divide the records: repeat some with record_valid false, drop the "
       "rest, or give some ranks one fewer (for inference only).")
OPTION(largest_first, "Order", BOOL, NONE, "false", LOADER,
       "Begin each epoch with one batch of each bucket, padded to the largest shape that the "
       "bucket can have, so that too little memory shows at once.")
OPTION(resume, "Order", TEXT, NONE, NULL, LOADER,
       "A saved state to start from, in place of epoch: its JSON, or a file that holds it.")

OPTION(subset, "Choosing", TEXT, NONE, NULL, LOADER,
       "A file with the key of a record to use on each line. Python also takes keys, positions or "
       "a mask. Default: all.")
OPTION(split, "Choosing", NUMBERS, RANGE(0, 1), NULL, LOADER,
       "A range such as 0,0.95 or 0.95,1. Only records whose key hashes into it are used, so each "
       "stays on its side as the dataset grows.")
OPTION(split_by, "Choosing", TEXT, NONE, NULL, LOADER,
       "The field that split hashes in place of the key, such as speaker.")
OPTION(balance, "Choosing", TEXT, NONE, NULL, LOADER,
       "A field of classes, one or several to a record, that are to come equally often.")
OPTION(sample_weights, "Choosing", TEXT, NONE, NULL, LOADER,
       "A field with a number that sets how often its record comes; 0 leaves it out.")
OPTION(weights, "Choosing", NUMBERS, RANGE(0, INT64_MAX), NULL, LOADER,
       "A number for each of several datasets, which sets its share of an epoch's records. "
       "Default: every record once.")
OPTION(weights_by, "Choosing", CHOICE, CHOICES("records|seconds"), "records", LOADER,
       "What the datasets' shares and sizes count.")
OPTION(weight_exponent, "Choosing", NUMBER, RANGE(0, 4), NULL, LOADER,
       "Give each dataset a share of its size to this power, times its weight: 1 is natural, 0 is "
       "equal, and 0.5 is usual.")

OPTION(batch_size, "Size", INTEGER, RANGE(1, INT32_MAX), NULL, LOADER,
       "Records in each rank's batch; with a budget, the most. Default: 1, or any with a budget.")
OPTION(global_batch_size, "Size", INTEGER, RANGE(1, INT32_MAX), NULL, LOADER,
       "Records in a step over all ranks; a multiple of the world size.")
OPTION(drop_last, "Size", BOOL, NONE, "false", LOADER,
       "Drop the last batch of an epoch, or of each bucket, if it is short. A budget leaves none "
       "short.")
OPTION(batch_seconds, "Size", NUMBER, RANGE(0, INT32_MAX), NULL, LOADER,
       "A budget: the most seconds of audio in a rank's batch, padding included.")
OPTION(batch_length, "Size", INTEGER, RANGE(1, INT64_C(1) << 46), NULL, LOADER,
       "A budget: the most rows of the length field in a rank's batch, padding included.")
OPTION(batch_label_length, "Size", INTEGER, RANGE(1, INT64_C(1) << 46), NULL, LOADER,
       "With a budget, also the most rows of the label field in a rank's batch, padding included.")
OPTION(budget, "Size", CHOICE, CHOICES("padded|total"), "padded", LOADER,
       "With total, the budgets limit the sum of a batch's lengths, as packed fields need.")
OPTION(quadratic_seconds, "Size", NUMBER, RANGE(0, INT32_MAX), NULL, LOADER,
       "With this as q, batch_seconds counts a clip of d seconds as d + d * d / q.")
OPTION(buckets, "Size", INTEGER, RANGE(1, INT32_MAX), NULL, LOADER,
       "Batch records of similar length together, in at most this many groups; more than 256 "
       "count as 256. Default: with a budget 30, or fewer for a small dataset; else, or "
       "for the total of a packed field, 1.")
OPTION(label_buckets, "Size", INTEGER, RANGE(1, 256), NULL, LOADER,
       "Divide each bucket into this many by the length of the label field. There can be 256 in "
       "all.")
OPTION(min_seconds, "Size", NUMBER, RANGE(0, INT32_MAX), NULL, LOADER,
       "Leave out records whose audio is shorter.")
OPTION(max_seconds, "Size", NUMBER, RANGE(0, INT32_MAX), NULL, LOADER,
       "Leave out records whose audio is longer.")
OPTION(min_length, "Size", INTEGER, RANGE(0, INT64_C(1) << 46), NULL, LOADER,
       "Leave out records with fewer rows in the length field.")
OPTION(max_length, "Size", INTEGER, RANGE(0, INT64_C(1) << 46), NULL, LOADER,
       "Leave out records with more rows in the length field.")

OPTION(fields, "Shape", LIST, NONE, NULL, LOADER | COLLATOR | DATASET | WRITER,
       "The fields to deliver or store; a name also selects those nested under it. Default: all.")
OPTION(sort, "Shape", CHOICE, CHOICES("none|descending"), "none", LOADER | COLLATOR,
       "Order the rows of each batch by length; equal lengths keep their order.")
OPTION(length_field, "Shape", TEXT, NONE, NULL, LOADER | COLLATOR,
       "The field that sorting, buckets and batch_length go by. Default: the audio field, else the "
       "largest.")
OPTION(label_field, "Shape", TEXT, NONE, NULL, LOADER,
       "The field that batch_label_length and label_buckets go by. Default: label.")
OPTION(audio_field, "Shape", TEXT, NONE, NULL, LOADER | COLLATOR | DATASET | WRITER,
       "The field that holds samples. Default: one called audio, audio.array or array.")
OPTION(audio_fields, "Shape", LIST, NONE, NULL, LOADER | COLLATOR | DATASET | WRITER,
       "Further fields that hold samples, such as the clean audio beside the noisy.")
OPTION(field_rate, "Shape", FIELD_NUMBER, NONE, NULL, LOADER | COLLATOR | DATASET | WRITER,
       "Rows a second of a field that runs along time, so that a crop cuts it in step with the "
       "audio; 0 says that it does not.")
OPTION(hdf5_group, "Shape", TEXT, NONE, NULL, LOADER | DATASET | CONVERTER,
       "The group of an HDF5 file that holds the records, such as train. Default: the whole file.")
OPTION(sample_rate, "Shape", INTEGER, RANGE(1, INT32_MAX), NULL,
       LOADER | COLLATOR | DATASET | WRITER,
       "The audio's rate in Hz, for data that does not state it. The converter resamples to it.")
OPTION(dtype, "Shape", FIELD_CHOICE,
       CHOICES("bool|int8|int16|int32|int64|uint8|uint16|uint32|uint64|float16|bfloat16|float32|"
               "float64"),
       NULL, LOADER | COLLATOR | DATASET | WRITER,
       "The type to deliver or store. Default: its own, but audio is delivered as float32.")
OPTION(pad_value, "Shape", FIELD_NUMBER, NONE, NULL, LOADER | COLLATOR,
       "What the padding holds. Default: 0.")
OPTION(pad_to_multiple, "Shape", FIELD_INTEGER, RANGE(1, INT32_MAX), NULL, LOADER | COLLATOR,
       "Round the padded length up to a multiple of this.")
OPTION(layout, "Shape", FIELD_CHOICE, CHOICES("padded|time_major|packed"), NULL, LOADER | COLLATOR,
       "[B, T, ...], [T, B, ...], or [sum of T, ...] with NAME_offsets. Default: padded.")
OPTION(mask, "Shape", LIST, NONE, NULL, LOADER | COLLATOR,
       "Fields that also get NAME_mask, which is true where there is data.")
OPTION(positions, "Shape", LIST, NONE, NULL, LOADER | COLLATOR,
       "Packed fields that also get NAME_positions, which count from 0 in each record, and "
       "NAME_max_length, as variable-length attention needs them.")
OPTION(rename, "Shape", FIELD_TEXT, NONE, NULL, LOADER | COLLATOR,
       "The name that a tensor gets in the batch. NAME_lengths and the like follow their field, "
       "unless they are given one too. Other options keep the old names.")
OPTION(static_shapes, "Shape", BOOL, NONE, "false", LOADER,
       "Pad every batch, in rows and in length, to the one shape of its bucket.")
OPTION(global_counts, "Shape", BOOL, NONE, "false", LOADER,
       "Add global_records, and NAME_global_length for each array: totals over the valid rows of "
       "all ranks at this step.")

OPTION(fft_mag, "Features", BOOL, NONE, "false", LOADER | COLLATOR | WRITER,
       "Add fft_mag: the magnitude of the FFT of the whole clip, N/2 + 1 values for N samples.")
OPTION(features, "Features", CHOICE, CHOICES(FEATURE_KINDS), NULL,
       LOADER | COLLATOR | WRITER,
       "Add feats, [frames, bins], computed from the audio. Each kind has the defaults of the tool "
       "that it follows.")
OPTION(n_fft, "Features", INTEGER, RANGE(2, 16384), NULL, LOADER | COLLATOR | WRITER,
       "The size of a frame's FFT.")
OPTION(win_length, "Features", INTEGER, RANGE(2, 16384), NULL, LOADER | COLLATOR | WRITER,
       "Samples in the window; at most n_fft.")
OPTION(hop_length, "Features", INTEGER, RANGE(1, 16384), NULL, LOADER | COLLATOR | WRITER,
       "Samples from one frame to the next.")
OPTION(n_mels, "Features", INTEGER, RANGE(1, 1024), "80", LOADER | COLLATOR | WRITER,
       "The number of mel filters; vocos has 100 unless it is given.")
OPTION(f_min, "Features", NUMBER, RANGE(0, INT32_MAX), NULL, LOADER | COLLATOR | WRITER,
       "Where the lowest filter begins, in Hz. Default: 20 for kaldi_fbank, else 0.")
OPTION(f_max, "Features", NUMBER, RANGE(-INT32_MAX, INT32_MAX), NULL, LOADER | COLLATOR | WRITER,
       "Where the highest filter ends, in Hz; 0 or less counts from the Nyquist frequency. "
       "Default: 8000 or that frequency for hifigan, else 0.")
OPTION(edges, "Features", CHOICE, CHOICES("snip|reflect|zeros|symmetric"), NULL,
       LOADER | COLLATOR | WRITER,
       "Only whole windows; centred frames that reflect the clip, or see zeros, beyond its ends; "
       "or Kaldi's snip_edges=false.")
OPTION(preemphasis, "Features", NUMBER, RANGE(0, 1), NULL, LOADER | COLLATOR | WRITER,
       "The coefficient. Default: 0.97 for kaldi_fbank and nemo, else 0.")
OPTION(dither, "Features", NUMBER, RANGE(0, INT32_MAX), "0", LOADER | COLLATOR | WRITER,
       "The standard deviation of noise added to the samples, after input_scale.")
OPTION(input_scale, "Features", NUMBER, RANGE(0, INT32_MAX), NULL, LOADER | COLLATOR | WRITER,
       "What full scale is to the features. Default: 32768 for kaldi_fbank, else 1.")
OPTION(log, "Features", SWITCH, NONE, NULL, LOADER | COLLATOR | WRITER,
       "Take the logarithm. Default: false for stft and mel, else true.")
OPTION(normalize, "Features", CHOICE, CHOICES("none|utterance|global"), NULL,
       LOADER | COLLATOR | WRITER,
       "Give each bin of feats, computed or stored, mean 0 and deviation 1 over the record, or by "
       "normalize_stats. Default: utterance for nemo, else none.")
OPTION(normalize_stats, "Features", TEXT, NONE, NULL, LOADER | COLLATOR | WRITER,
       "For normalize=global: the JSON file that `collate-inspect stats` prints.")

OPTION(transforms, "Augmentation", JSON, NONE, NULL, LOADER | COLLATOR,
       "A list of transforms, such as noise, reverberation and crops, that runs in order. The other "
       "options for features and augmentation run after it.")
OPTION(crop_seconds, "Augmentation", NUMBER, RANGE(0, INT32_MAX), NULL, LOADER,
       "Take a random window of this length from the audio, or else from stored features; the "
       "centre when not shuffling. Shorter records stay whole.")
OPTION(frame_rate, "Augmentation", NUMBER, RANGE(0, INT32_MAX), "100", LOADER,
       "Frames a second of stored features, for crop_seconds.")
OPTION(speed, "Augmentation", NUMBERS, RANGE(0, INT32_MAX), NULL, LOADER,
       "Factors from 0.5 to 2, such as 0.9,1.0,1.1. Each record is played at one of them, which "
       "changes its pitch too.")
OPTION(time_masks, "Augmentation", INTEGER, RANGE(0, 1024), "0", LOADER,
       "How many runs of frames of feats to mask.")
OPTION(time_mask_width, "Augmentation", NUMBER, RANGE(0, INT32_MAX), "0.05", LOADER,
       "The widest time mask: in frames, or below 1 as a share of the record's own.")
OPTION(freq_masks, "Augmentation", INTEGER, RANGE(0, 1024), "0", LOADER,
       "How many runs of bins of feats to mask.")
OPTION(freq_mask_width, "Augmentation", INTEGER, RANGE(0, INT32_MAX), "27", LOADER,
       "The widest frequency mask, in bins.")
OPTION(masked_value, "Augmentation", NUMBER, RANGE(-INT32_MAX, INT32_MAX), "0", LOADER,
       "What time and frequency masks hold.")
OPTION(time_warp, "Augmentation", INTEGER, RANGE(0, INT32_MAX), "0", LOADER,
       "Move one frame of feats by up to this many, and stretch both sides to fit.")

OPTION(master_addr, "Group", TEXT, NONE, NULL, GROUP,
       "Where the other ranks reach rank 0. Default: MASTER_ADDR, else this machine if all ranks "
       "are on it, else the Slurm step's first node.")
OPTION(master_port, "Group", INTEGER, RANGE(1, 65535), NULL, GROUP,
       "The port that rank 0 listens on. Default: one from 20000 to 28999 that follows from the "
       "job's id, and is never torchrun's.")
OPTION(timeout, "Group", NUMBER, RANGE(0, INT32_MAX), "600", GROUP | CONVERTER,
       "Seconds that start-up, a collective or shutdown may wait for the other ranks.")
OPTION(engine, "Group", CHOICE, CHOICES("auto|nccl|mpi|none"), "auto", GROUP,
       "What runs the collectives. auto takes NCCL on a GPU, else MPI under an MPI launcher, else "
       "none.")

OPTION(device, "Machine", TEXT, NONE, NULL, LOADER | COLLATOR | GROUP,
       "auto, cpu, cuda (the rank's GPU) or cuda:N. auto takes the rank's GPU, or the CPU if there "
       "is none. Default: auto for a loader, cpu for a collator.")
OPTION(workers, "Machine", INTEGER, RANGE(1, 1024), NULL, LOADER,
       "Threads that read. Default: this rank's share of the cores, at most 16.")
OPTION(prefetch, "Machine", INTEGER, RANGE(1, 1024), "3", LOADER,
       "Batches to prepare ahead.")
OPTION(pool_bytes, "Machine", BYTES, RANGE(0, INT64_MAX), "8G", LOADER | COLLATOR,
       "How much more memory batches may take when the caller keeps them. A collator counts all of "
       "its batches.")
OPTION(resident_bytes, "Machine", BYTES, RANGE(0, INT64_MAX), "0", LOADER,
       "Keep this much of the stored records, or `all`, in the GPU's memory; on the CPU, in RAM.")
OPTION(gpu_decode, "Machine", BOOL, NONE, "false", LOADER,
       "On a GPU, copy 16-bit audio of codec=flac as it is stored, keep it so if it is resident, "
       "and decode it there. This has run only on an emulator.")
OPTION(io, "Machine", CHOICE, CHOICES("pread|mmap"), "pread", LOADER | DATASET,
       "How to read. mmap is faster from the page cache, but a shard that shrinks or fails while "
       "it is mapped kills the process with SIGBUS.")
OPTION(verify, "Machine", BOOL, NONE, "true", LOADER | DATASET,
       "Check each record's checksums as it is read.")
OPTION(on_bad_record, "Machine", CHOICE, CHOICES("error|skip"), "error", LOADER | DATASET,
       "skip fills a damaged record's row with a copy of a good one, with record_valid false, and "
       "logs its key. In an HDF5 file that is read in place, it also leaves out records that lack a "
       "field or have it in another shape.")
OPTION(max_bad_share, "Machine", NUMBER, RANGE(0, 1), "0.01", LOADER,
       "on_bad_record=skip gives up once it has skipped more than this share of a rank's epoch, and "
       "more than 8 records.")

OPTION(cache_dir, "Storage", TEXT, NONE, NULL, LOADER | DATASET,
       "The folder for indexes and remote records. Default: libcollate in the XDG cache folder.")
OPTION(cache_bytes, "Storage", BYTES, RANGE(0, INT64_MAX), "0", LOADER | DATASET,
       "Keep up to this much of remote records in cache_dir, for all ranks of a node.")
OPTION(remote_bytes, "Storage", BYTES, RANGE(1, INT64_MAX), "256M", LOADER,
       "The most bytes of remote records that are fetched ahead of their use.")
OPTION(retry_seconds, "Storage", NUMBER, RANGE(0, INT32_MAX), "300", LOADER | DATASET,
       "How long a remote read is tried again after a time-out, a reset, 429 or 5xx.")

OPTION(codec, "Writing", CHOICE, CHOICES("raw|flac|keep|link"), NULL, WRITER,
       "How audio is stored: as samples; as FLAC; as the FLAC, MP3, Opus or Vorbis file that it "
       "came in; or not at all, with an index that points to its files. Default: raw, or with "
       "append the dataset's.")
OPTION(append, "Writing", BOOL, NONE, "false", WRITER,
       "Add the records to the dataset in the folder, or start one if there is none.")
OPTION(multi_label, "Writing", LIST, NONE, NULL, WRITER | LOADER | DATASET,
       "Fields that hold several class names or ids in each record, as a list or as text such as "
       "dog,cat. They are stored as a sequence of ids, with the names.")
OPTION(overwrite, "Writing", BOOL, NONE, "false", WRITER,
       "Write into a folder that is not empty. Its dataset is replaced once the new one is "
       "complete, and its other files stay.")
OPTION(shard_bytes, "Writing", BYTES, RANGE(1, INT64_MAX), "256M", WRITER,
       "The size of a shard, which is held in memory while it fills.")

OPTION(skip_bad, "Converting", BOOL, NONE, "false", CONVERTER,
       "List bad records and go on without them, and do not stop at the first.")
OPTION(channel, "Converting", TEXT, NONE, NULL, CONVERTER,
       "The channel to take, from 0, or `keep` for all. Default: their average.")
OPTION(time_axis, "Converting", TEXTS, NONE, NULL, CONVERTER,
       "N or FIELD:N, the axis of an array that is time, from 0; it is stored first. Default: the "
       "one that varies.")
OPTION(replace_path, "Converting", TEXTS, NONE, NULL, CONVERTER | LOADER | DATASET,
       "OLD=NEW, to mend listed paths that start with OLD.")
OPTION(root, "Converting", TEXT, NONE, NULL, CONVERTER | LOADER | DATASET,
       "The folder under which a list's bare file names and ids are looked for. Default: the "
       "list's folder and its parent. For a folder of clips, where else its transcripts are.")
OPTION(columns, "Converting", LIST, NONE, NULL, CONVERTER | LOADER | DATASET,
       "Names for the columns of a table that has no header, or in place of its header.")
OPTION(time_unit, "Converting", CHOICE, CHOICES("seconds|milliseconds|samples|none"), NULL,
       CONVERTER | LOADER | DATASET,
       "What a list's start, end, stop, offset and duration count, where it does not show that. "
       "With none, they cut nothing.")
OPTION(encoding, "Converting", TEXT, NONE, NULL, CONVERTER | LOADER | DATASET,
       "The encoding of text files that have no byte order mark, such as GBK or Windows-1252. "
       "Default: UTF-8.")
OPTION(decimal_mark, "Converting", CHOICE, CHOICES("point|comma"), NULL, CONVERTER | LOADER | DATASET,
       "What marks decimals, in a column such as 1.200 or 1,200 that can be read both ways.")
OPTION(labels, "Converting", TEXT, NONE, NULL, CONVERTER,
       "A file with lines of a key and its label: integers, a class name or a transcript.")
OPTION(weights_file, "Converting", TEXT, NONE, NULL, CONVERTER,
       "A file with lines of a key and a number, for the field weight.")
OPTION(classes, "Converting", TEXT, NONE, NULL, CONVERTER,
       "Give class names the ids that they have in this dataset, or in this file with a name on "
       "each line.")
OPTION(tokens, "Converting", TEXT, NONE, NULL, CONVERTER,
       "A file of characters or words. Transcripts become their ids, as label.")
OPTION(ctc_filter, "Converting", BOOL, NONE, "false", CONVERTER,
       "Leave out and list records with too few frames for CTC.")
OPTION(subsampling, "Converting", INTEGER, RANGE(1, INT32_MAX), "1", CONVERTER,
       "For ctc_filter: the frames of feats, or else the samples, that give one of the model's "
       "output frames.")

OPTION(config, "General", TEXT, NONE, NULL, LOADER | COLLATOR | DATASET | WRITER | GROUP,
       "A JSON file with an object of options. Options set directly win over it.")
/* clang-format on */
