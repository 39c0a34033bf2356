#!/usr/bin/env bash
# Installs warmstart outside the checkout and runs the main job there: with CMake, from a wheel, with
# pip from the last commit, and from the device check's archive. The arguments choose among cmake,
# wheel, git and bundle.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# One Gaussian at half the true basis has the smallest eigenvalue -3.
near_minus_three() { awk '{ print } END { exit !(NR == 1 && $1 > -3.05 && $1 < -2.95) }'; }

main_job() {
  "$1" example one-gaussian >job.toml
  "$1" hessian job.toml --set model.basis.scale=0.5 --out run --force |
    awk '/^smallest eigenvalue/ { print $3 }' | near_minus_three
  test -s run/report.html
  # Where a CUDA module was installed, the command must see it.
  if [[ -n $(find "$2" -name libwarmstart-cuda.so) && $("$1" doctor) == *'no CUDA module'* ]]; then
    echo "$1 does not find its CUDA module" >&2
    exit 1
  fi
}

python_job() {
  python3 -m venv "$1"
  "$1/bin/pip" install -q --disable-pip-version-check "${@:2}"
  main_job "$1/bin/warmstart" "$1"
  "$1/bin/python" -c 'import warmstart
print(warmstart.hessian("job.toml", model={"basis.scale": 0.5}).smallest.value)' | near_minus_three
}

if (($# == 0)); then set -- cmake wheel git bundle; fi
for way in "$@"; do
  echo "== $way"
  case $way in
    cmake)
      "$root/dev" build
      cmake --install "$root/build" --prefix first >/dev/null
      mv first moved
      main_job moved/bin/warmstart moved
      cmake -S "$root/examples/cpp" -B program -G Ninja "-DCMAKE_PREFIX_PATH=$work/moved" >/dev/null
      cmake --build program
      program/smallest | near_minus_three
      program/own_model | awk '/^smallest/ { print $2 - 4 }' | near_minus_three  # the truth is 1
      ;;
    wheel)
      "$root/dev" wheel
      python_job from-wheel --only-binary :all: "$(ls -t "$root"/dist/*.whl | head -n 1)"
      # All but the C and C++ run times and zlib must come from the wheel.
      if ldd from-wheel/lib/*/site-packages/warmstart/{warmstart,_core*.so} |
        grep '=>' | grep -v 'warmstart\.libs' |
        grep -Ev 'lib(c|m|z|dl|pthread|gcc_s|stdc\+\+)\.so'; then exit 1; fi
      ;;
    git) python_job from-git "git+file://$root" ;;
    bundle)
      if [[ ! -e $root/build/libwarmstart-cuda.so ]] && ! command -v nvcc >/dev/null; then
        echo "Skipped, since the archive needs nvcc."
        continue
      fi
      "$root/dev" bundle
      (($(stat -c %s "$root/dist/warmstart-check.tar.xz") <= 45 << 20))
      tar xf "$root/dist/warmstart-check.tar.xz"
      check=$work/warmstart-check
      "$check/check" --help >/dev/null
      main_job "$check/bin/warmstart" "$check"
      # With its own C library, nothing may come from the system.
      for program in "$check"/bin/warmstart*; do
        if "$check/bin/loader" --library-path "$check/glibc" --list "$program" |
          grep '=>' | grep -vF "=> $check/"; then exit 1; fi
      done
      "$check/bin/loader" --library-path "$check/glibc" "$check/bin/warmstart-tests" \
        --gtest_brief=1 --gtest_filter='*GivenSamplesMatchTheGoldenValues*'
      ;;
    *)
      echo "there is no way $way; give cmake, wheel, git or bundle" >&2
      exit 2
      ;;
  esac
done
echo "Each installation ran the main job."
