"""What an install holds, and that its library, man page, completions and Debian package work."""

import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from common import W4, assert_same_tensors, read_tensors
from conftest import runner
from places import ROOT

HEADER = (ROOT / "include/quern.h").read_text()
VERSION = re.search(r'QUERN_VERSION "(.*)"', HEADER)[1]
COMPLETIONS = {
    "bash": "share/bash-completion/completions/quern",
    "zsh": "share/zsh/site-functions/_quern",
    "fish": "share/fish/vendor_completions.d/quern.fish",
}
BARE = {"LD_LIBRARY_PATH": None}


def output_of(program, *args, **options):
    return runner(program)(*args, **options).stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """An install that was staged and then moved, so it is not where it was told that it would be."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", build_dir, "--prefix", "/opt/quern", env={"DESTDIR": folder / "stage"})
    return (folder / "stage/opt/quern").rename(folder / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libquern.so")).parent


@pytest.fixture(scope="module")
def flags(quern):
    """The long options of each command, as --help gives them."""
    commands = re.findall(r"^quern (\w+) .*\[OPTIONS\]", quern("--help").stdout, re.M)
    found = {name: set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", quern(name, "-h").stdout, re.M)) for name in commands}
    assert "--scheme" in found["quantize"] - found["inspect"]
    return found


@pytest.fixture(scope="module")
def reference(quern, twin, tmp_path_factory):
    """The summary and the tensors that the program in the build gives for the example's job."""
    output = tmp_path_factory.mktemp("reference") / "out"
    summary = json.loads(quern("quantize", twin("llama"), *W4, "--json", "-o", output).stdout)
    assert summary["smoothed_inputs"] > 0
    return summary, read_tensors(output)


def test_the_layout(prefix, libdir):
    lib = libdir.relative_to(prefix)
    library = {f"{lib}/libquern.so{end}" for end in ("", ".0", f".{VERSION}")} | {f"{lib}/pkgconfig/quern.pc"}
    modules = {name for name in files_in(prefix) if name.startswith(f"{lib}/quern/")}
    rest = {"bin/quern", "include/quern.h", "share/man/man1/quern.1", *COMPLETIONS.values()}
    assert files_in(prefix) - modules == library | rest
    assert output_of(prefix / "bin/quern", "--version", env=BARE) == f"quern {VERSION}\n"


def test_uninstalling_removes_its_own_files_alone(prefix, build_dir, tmp_path):
    copy = shutil.copytree(prefix, tmp_path / "my tools", symlinks=True)
    (copy / "bin/other").touch()
    output_of(ROOT / "scripts/uninstall.sh", build_dir, "/my tools", env={"DESTDIR": tmp_path})
    assert files_in(copy) == {"bin/other"}


def test_the_library_exports_what_the_header_declares(libdir):
    symbols = output_of("nm", "--dynamic", "--defined-only", libdir / "libquern.so").splitlines()
    declared = re.findall(r"^(?!typedef)\w.*\b(quern_\w+)\(", HEADER, re.M)
    assert sorted(line.split()[-1] for line in symbols) == sorted(declared)
    assert re.search(r"SONAME +libquern\.so\.0\n", output_of("objdump", "-p", libdir / "libquern.so"))


def test_the_example_does_what_the_program_does(libdir, twin, reference, tmp_path):
    def ask(*options):
        return shlex.split(output_of("pkg-config", *options, "quern", env={"PKG_CONFIG_PATH": libdir / "pkgconfig"}))

    assert ask("--modversion") == [VERSION]
    options = [*ask("--cflags", "--libs"), f"-Wl,-rpath,{ask('--variable=libdir')[0]}"]
    output_of("cc", "-Wall", "-Wextra", "-Werror", ROOT / "examples/quantize.c", "-o", tmp_path / "example", *options)
    said = output_of(tmp_path / "example", twin("llama"), tmp_path / "out", env=BARE)
    summary, tensors = reference
    assert said.endswith(f" {summary['tokens']} tokens on {summary['device']}\n")  # with OpenBLAS's kernels
    assert_same_tensors(read_tensors(tmp_path / "out"), tensors)
    assert "nowhere" in runner(tmp_path / "example")(tmp_path / "nowhere", tmp_path / "none", status=1).stderr


def test_the_man_page_has_every_option_and_draws_no_warning(prefix, flags):
    done = runner("groff")("-man", "-ww", "-Tascii", "-P-cbou", "-rLL=78n", prefix / "share/man/man1/quern.1")
    assert done.stderr == ""
    entries = re.findall(
        r"^ +(?:-\w, )?(--[\w-]+).*?^ +\[([a-z, ]+)\]$", done.stdout.split("\nOPTIONS\n")[1], re.M | re.S
    )
    assert {name: {flag for flag, takers in entries if name in takers.split(", ")} for name in flags} == flags
    assert [word for word in (f"quern {VERSION}", "MXFP4A16", "Parquet") if word not in done.stdout] == []


def type_into(shell, keys, folder):
    terminal, its_end = pty.openpty()
    ends = dict(stdin=its_end, stdout=its_end, stderr=its_end)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), "TERM": "dumb"}
    with subprocess.Popen(["timeout", "120", *shell], cwd=folder, env=env, start_new_session=True, **ends):
        os.close(its_end)
        os.write(terminal, f"{keys}\nexit\n".encode())
        with suppress(OSError):  # the shell has closed the terminal
            while shown := os.read(terminal, 4096):
                print(shown.decode(errors="replace"), end="")
    os.close(terminal)


def completions(shell, script, lines, folder):
    """What the shell offers for the last word of each line. bash and zsh get a Tab key that inserts all offers."""
    if shell == "fish":
        asks = "".join(f"; echo (complete -C 'quern {line}' | cut -f 1) >>../offers" for line in lines)
        output_of("fish", "--no-config", "-c", f"source '{script}'{asks}", cwd=folder, env={"HOME": folder.parent})
    else:
        bash = f"source '{script}'; bind 'TAB: insert-completions'"
        zsh = f"""fpath=('{script.parent}' $fpath); autoload -U compinit; compinit -u -D; bindkey -e
            all() {{ _main_complete; compstate[insert]=all }}; zle -C all complete-word all; bindkey '^I' all"""
        keys = [bash if shell == "bash" else zsh, 'quern() { echo "$@" >>../offers; }']
        keys += [f"quern {line}\t" for line in lines]
        type_into([shell, "--norc" if shell == "bash" else "-f", "-i"], "\n".join(keys), folder)
    offers = (folder.parent / "offers").read_text().splitlines()
    typed = [0 if shell == "fish" else line.count(" ") for line in lines]
    return [{word.rstrip("/=") for word in words.split()[n:]} for words, n in zip(offers, typed, strict=True)]


@pytest.mark.parametrize("shell", COMPLETIONS)
def test_the_shell_completes(shell, prefix, flags, tmp_path):
    (tmp_path / "work/some-model").mkdir(parents=True)
    (tmp_path / "work/some.yaml").touch()
    expected = {f"{name} --": options for name, options in flags.items()} | {
        "q": {"quantize"},
        "--v": {"--version"},
        "eval so": {"some-model"},
        "plan m --recipe some.": {"some.yaml"},
        "quantize m -o so": {"some-model"},
        "quantize m --samples ": set(),
        "inspect --engine ": {"vllm", "transformers"},
        "plan --engine=t": {"--engine=transformers"},
        "plan m --scheme W4A16 --scheme MXFP4": {"MXFP4", "MXFP4A16", "MXFP4xFP8"},
    }
    *offers, commands = completions(shell, prefix / COMPLETIONS[shell], [*expected, ""], tmp_path / "work")
    assert dict(zip(expected, offers, strict=True)) == expected
    assert commands - {"--help", "--version"} == set(flags)


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this system is not like Debian")
def test_the_debian_package(build_dir, twin, reference, tmp_path):
    output_of("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob(f"quern_{VERSION}_*.deb")
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    [usr] = (tmp_path / "root").iterdir()
    assert {"include/quern.h", "share/man/man1/quern.1.gz", "share/zsh/vendor-completions/_quern"} < files_in(usr)
    output_of(usr / "bin/quern", "quantize", twin("llama"), *W4, "-o", tmp_path / "out", env=BARE)
    assert_same_tensors(read_tensors(tmp_path / "out"), reference[1])

    depends = {entry.split()[0] for entry in output_of("dpkg-deb", "--field", package, "Depends").split(",")}
    loaded = dict(re.findall(r"(\S+) => (\S+)", output_of("ldd", usr / "bin/quern", env=BARE)))
    needed = re.findall(r"NEEDED +(lib\S+)", output_of("objdump", "-p", usr / "bin/quern"))
    paths = ["*" + os.path.realpath(loaded[name]).removeprefix("/usr") for name in needed]
    owners = {line.split(":")[0] for line in output_of("dpkg-query", "--search", *paths).splitlines()}
    assert "libc6" in owners
    assert depends == owners | {"ca-certificates"}


def test_a_build_by_pip_names_the_missing_packages(tmp_path):
    nothing = {"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": None}
    said = runner("cmake")("-S", ROOT, "-B", tmp_path, "-DSKBUILD=2", env=nothing, status=1).stderr
    assert re.search(r"apt-get install .*libjson-c-dev.*\n.*dnf install .*json-c-devel", said), said


@pytest.fixture(scope="module")
def without_checkout(tmp_path_factory):
    """A folder with a prefix for each way of installing, all from a clone of the last commit that is gone again."""
    folder = tmp_path_factory.mktemp("ways")
    clone = folder / "clone"
    output_of("git", "clone", ROOT, clone)
    output_of("make", "-C", clone, "install", "wheel", f"PREFIX={folder / 'make'}")
    if shutil.which("dpkg-shlibdeps"):
        output_of("make", "-C", clone, "deb")
        output_of("dpkg-deb", "--extract", *clone.glob("build/dist/*.deb"), folder / "root")
        (folder / "deb").symlink_to("root/usr")
    [wheel] = clone.glob(f"build/dist/quern-{VERSION}-py3-none-manylinux*.whl")
    for way, source in {"wheel": wheel, "git": f"git+{clone.as_uri()}"}.items():
        output_of(sys.executable, "-m", "venv", folder / way)
        output_of(folder / way / "bin/pip", "install", "--no-cache-dir", source)
    shutil.rmtree(clone)
    return folder


@pytest.mark.long
@pytest.mark.parametrize("way", ["make", "wheel", "git", *(["deb"] if shutil.which("dpkg-shlibdeps") else [])])
def test_the_main_job_runs_with_the_checkout_gone(way, without_checkout, twin, reference, tmp_path):
    program = without_checkout / way / "bin/quern"
    assert program.read_bytes().startswith(b"\x7fELF")
    said = output_of(program, "quantize", twin("llama"), *W4, "--json", "-o", tmp_path / "out", env=BARE | {"PATH": ""})
    assert json.loads(said)["device"] == reference[0]["device"]
    assert_same_tensors(read_tensors(tmp_path / "out"), reference[1])


@pytest.mark.long
def test_the_wheel_takes_only_the_basics_from_the_host(without_checkout):
    prefix = without_checkout / "wheel"
    loaded = re.findall(r"(\S+?)\.so\S* => (\S+)", output_of("ldd", prefix / "bin/quern", env=BARE))
    from_host = {name for name, path in loaded if not path.startswith(str(prefix))}
    glibc = {"libc", "libdl", "libm", "libpthread", "libresolv", "librt"}
    assert {"libc"} <= from_host <= glibc | {"libgcc_s", "libstdc++", "libz"}
