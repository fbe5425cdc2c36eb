import os

from electra_jax.common.file_listing import list_files, walk_tree


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def list_names(root):
    return [path.relative_to(root).as_posix() for path in list_files(root)]


def test_order_equals_sorted_rglob_without_hidden_entries(tmp_path):
    create_files(tmp_path, "a.txt", "a/z.txt", "a-b/c", "B.txt", "a/b/c.txt", "10", "9")
    expected = [path for path in sorted(tmp_path.rglob("*")) if path.is_file()]
    create_files(tmp_path, ".git/config", "a/.hidden")
    assert list_files(tmp_path) == expected
    assert list_files(tmp_path / "a.txt") == [tmp_path / "a.txt"]


def test_links_are_followed_and_each_directory_is_listed_once(tmp_path):
    create_files(tmp_path, "root/2020/a", "outside/target/b", "outside/sibling", "sibling")
    links = {
        "root/0-alias": "2020",
        "root/2020/loop": "..",
        "root/parent": "..",
        "root/linked": "../outside/target",
        "root/linked-again": "../outside/target",
        "outside/target/back": "../../root",
        "outside/target/parent": "..",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    assert list_names(tmp_path / "root") == ["2020/a", "linked/b"]
    expected = {tmp_path.resolve() / name for name in ("root", "root/2020", "outside/target")}
    assert walk_tree(tmp_path / "root").directories == expected


def test_special_files_are_entries_but_not_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "broken").symlink_to("missing")
    (tmp_path / "self").symlink_to("self")
    assert [path.name for path in walk_tree(tmp_path).entries] == ["broken", "pipe", "self"]
    assert list_files(tmp_path) == []
