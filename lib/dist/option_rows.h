/* Options of the topic "Group"; see base/option_table.h. */
