"""Python runs this as it starts, in every process below one that called `loopback.install`."""

import sys

import loopback

sys.addaudithook(loopback.check)
