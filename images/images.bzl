"""The images that ship."""

IMAGES = [
    "//images:daemonjob",
    "//images:diskmaker",
    "//images:nodecfg",
    "//images:nth",
    "//images:operator",
]
