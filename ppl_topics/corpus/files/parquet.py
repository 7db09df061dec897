"""Parquet files."""

from collections.abc import Iterator

from ppl_topics.corpus.files.request import Part, Request
from ppl_topics.corpus.files.streams import check_expansion
from ppl_topics.corpus.files.values import from_decimal
from ppl_topics.errors import InputError


def parts(request: Request) -> Iterator[Part]:
    import pyarrow
    import pyarrow.parquet

    path = request.path
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
            size, groups = path.stat().st_size, map(file.metadata.row_group, range(file.num_row_groups))
            check_expansion(path, size, max(sum(group.total_byte_size for group in groups), file.metadata.num_rows))
            unpacked = done = 0
            for batch in file.iter_batches(500):
                check_expansion(path, size, unpacked := unpacked + batch.nbytes)  # a repeated value is stored once
                if len(set(batch.schema.names)) < batch.num_columns:
                    raise InputError(f"{path} has two columns of one name: {', '.join(map(repr, batch.schema.names))}")
                table = batch.to_pydict()
                for column in batch.schema:
                    if pyarrow.types.is_decimal(column.type):
                        table[column.name] = list(map(from_decimal, table[column.name]))
                    elif "binary" in str(column.type):  # as Hive and Impala write strings
                        table[column.name] = list(map(_text_if_utf8, table[column.name]))
                if batch.num_rows:
                    yield table, range(done + 1, (done := done + batch.num_rows) + 1)
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, OverflowError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a Parquet file ({error})") from error


def _text_if_utf8(cell: object) -> object:
    try:
        return cell.decode() if isinstance(cell, bytes) else cell
    except UnicodeError:
        return cell
