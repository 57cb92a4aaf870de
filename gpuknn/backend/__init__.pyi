"""The front door. Each name loads on first use."""

from . import driver as driver, gpus as gpus, ops as ops
from .blocks import (
    block_rows as block_rows,
    compacted as compacted,
    fill_blocks as fill_blocks,
    map_blocks as map_blocks,
    memory_share as memory_share,
    raise_if_stopped as raise_if_stopped,
    run_tasks as run_tasks,
    scratch_bytes as scratch_bytes,
    single_threaded_blas as single_threaded_blas,
    spans as spans,
    stop_flag as stop_flag,
    thread_count as thread_count,
)
from .config import (
    ENGINES as ENGINES,
    check_device as check_device,
    config_context as config_context,
    get_config as get_config,
    set_config as set_config,
    setting as setting,
)
from .devices import (
    PADDING_BYTES as PADDING_BYTES,
    choose_place as choose_place,
    has_room_for as has_room_for,
)
from .duplicates import (
    Repeats as Repeats,
    find_repeats as find_repeats,
    has_duplicates as has_duplicates,
    map_runs as map_runs,
    repeated_queries as repeated_queries,
    runs_of_duplicates as runs_of_duplicates,
)
from .gpus import (
    cuda_place as cuda_place,
    cuda_status as cuda_status,
    gist as gist,
    hardware as hardware,
)
from .growth import appended as appended, joined as joined
from .place import (
    HOST as HOST,
    Array as Array,
    Namespace as Namespace,
    Place as Place,
    computable as computable,
    is_bfloat16_tensor as is_bfloat16_tensor,
    is_foreign_array as is_foreign_array,
    namespace as namespace,
    place_of as place_of,
    to_numpy as to_numpy,
)
from .progress_bars import ignore_progress as ignore_progress, progress as progress
from .tombstones import LiveVector as LiveVector, Tombstones as Tombstones
