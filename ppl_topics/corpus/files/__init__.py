"""Files as people save them, read into tables of documents."""
