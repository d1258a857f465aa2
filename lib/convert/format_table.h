/* Every format of an input file, once, in the order in which they are tried. FORMAT(NAME) stands
 * for the input_format `NAME_format`, which a file in formats/ defines. */
FORMAT(tar)
FORMAT(parquet)
FORMAT(safetensors)
FORMAT(numpy)
FORMAT(pickle)
FORMAT(hdf5)
FORMAT(json)
FORMAT(table)
FORMAT(ark)
FORMAT(packed_audio)
FORMAT(scp)
FORMAT(headerless_table)
