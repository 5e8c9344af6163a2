#!/usr/bin/env bash
# Builds, serves, tests and benchmarks tensorweb. It needs Python 3.11+ and Node, and installs the
# rest into .venv/, node_modules/ and the user's cache folder.
set -euo pipefail
cd "$(dirname "$0")"

usage() {
  cat <<'END'
usage: ./build_pyodide.sh                  build the site into dist/
       ./build_pyodide.sh serve [OPTIONS]  build it and serve it on localhost (--port, --isolated)
       ./build_pyodide.sh test [OPTIONS]   run the linters, type checkers and pytest (--full, -k ...)
       ./build_pyodide.sh bench [OPTIONS]  time tensorweb beside its peers
END
}

# Prints the dependencies and those of an extra, from pyproject.toml.
requirements() {
  python - "$1" <<'END'
import sys, tomllib
with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
print(*project["dependencies"], *project["optional-dependencies"][sys.argv[1]], sep="\n")
END
}

# Installs an extra at the versions that the dev extra pins. tensorweb itself runs from here.
install_python() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed")'
  [ -x .venv/bin/pip ] || python3 -m venv .venv
  export PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH"
  requirements "$1" >.venv/requirements.txt
  requirements dev >.venv/constraints.txt
  python -m pip install --quiet -r .venv/requirements.txt -c .venv/constraints.txt
}

# Installs Debian packages, which only root can do.
install_debian() {
  [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release && apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

on_path() {
  command -v "$1" >/dev/null
}

install_tools() {
  install_python dev
  npm install --no-save --no-audit --no-fund --loglevel=error
  on_path chromium || on_path chromium-browser || on_path google-chrome ||
    install_debian chromium || playwright install chromium
}

build() {
  install_python browser
  python -m tensorweb.host build site -o dist
}

command=${1:-build}
shift || true
case $command in
  build)
    build
    ;;
  serve)
    build
    exec python -m tensorweb.host serve dist "$@"
    ;;
  test)
    install_tools
    { on_path firefox-esr && on_path xvfb-run; } ||
      install_debian firefox-esr xvfb xauth libgl1 libegl1 libgl1-mesa-dri libpci3 ||
      echo "Firefox and Xvfb are not installed, so the tests that need them will be skipped."
    ruff check
    ruff format --check
    biome ci
    mypy
    tsc
    npm ci --prefix site/vendor --ignore-scripts --no-audit --no-fund --loglevel=error
    tsc --project tsconfig.site.json
    lint-imports
    pytest --numprocesses=2 --dist=worksteal "$@"
    ;;
  bench)
    install_tools
    exec python -m benchmarks "$@"
    ;;
  -h | --help)
    usage
    ;;
  *)
    usage >&2
    exit 2
    ;;
esac
