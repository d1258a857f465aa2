target_sources(collate_objects PRIVATE launcher.c)
