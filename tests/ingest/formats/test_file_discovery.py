"""Recognition of the part files and Hive partitions of one dataset."""

import pytest
from support.file_formats import read_unit_totals
from support.ingest_harness import compute_unit_totals, make_transaction_lines


@pytest.mark.parametrize(
    "filename_template",
    [
        "part-{}.parquet",
        "data_{}.parquet",
        "0000000{}.parquet",
        "sales part {}.csv",
        "part-0000{0}-1f2e3d4c-5b6a-{0}.parquet",
        "till={}/sales.csv",
    ],
)
def test_reader_sums_part_files_of_one_dataset(tmp_path, rng, filename_template):
    lines = make_transaction_lines(rng, item_count=3, lines_per_day=9, has_time_of_day=False)
    shuffled_lines = lines.sample(fraction=1, shuffle=True, seed=0)
    for chunk_index, chunk in enumerate(shuffled_lines.iter_slices(200)):
        path = tmp_path / "store=007" / filename_template.format(chunk_index)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".csv":
            chunk.write_csv(path)
        else:
            chunk.write_parquet(path)
    assert read_unit_totals(tmp_path) == compute_unit_totals(lines, store="007")
