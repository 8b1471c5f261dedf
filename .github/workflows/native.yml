# Builds the source archive with each system's own compiler, checks the CPU, and makes a wheel.
name: native
on:
  push:
  pull_request:
permissions:
  contents: read

jobs:
  archive:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: ./dev dist
      - run: ./dev wheel
      - uses: actions/upload-artifact@v4
        with:
          name: archive-and-manylinux-wheel
          path: dist

  build:
    needs: archive
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, windows-2022, macos-14]
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    env:
      FOVEAL_FETCH_DEPENDENCIES: "OFF"
      MACOSX_DEPLOYMENT_TARGET: "13.3"
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: archive-and-manylinux-wheel
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: mkdir source && tar -xzf foveal-*.tar.gz -C source --strip-components 1 --exclude '*/cmake/cross'
      - name: Build and check
        run: |
          cmake -S source -B build -DFOVEAL_FETCH_DEPENDENCIES=OFF
          cmake --build build --config Release --parallel 4
          cmake --install build --config Release --prefix prefix
          prefix/bin/foveal check --device cpu
      - name: Make a wheel and use it
        run: |
          python -m pip wheel ./source --no-deps --wheel-dir wheels
          python -m pip install wheels/*.whl
          python -c "import foveal, numpy; x = numpy.ones((1, 1, 2, 8), 'f4'); assert (foveal.attention(x, x, x) == 1).all()"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.system }}
          path: wheels
