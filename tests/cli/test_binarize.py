from tests.tiny import tickets, write_csv


def test_overwriting_spares_a_file_of_the_users(efl, nli, tmp_path):
    data = write_csv(tmp_path / "data.csv", tickets())
    splits = ("--valid", data, "--test", data)
    command = ("binarize", data, *splits, "--model", nli, "-o", tmp_path / "bin")
    efl(*command)
    assert "--overwrite" in efl.refusal(*command)
    efl(*command, "--overwrite")
    (tmp_path / "bin" / "notes.txt").write_text("mine")
    assert "would be lost" in efl.refusal(*command, "--overwrite")
    assert (tmp_path / "bin" / "notes.txt").read_text() == "mine"
