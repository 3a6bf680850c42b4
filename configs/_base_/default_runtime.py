custom_imports = dict(imports=["mmpretrain_ipe"])
default_scope = "mmpretrain"
runner_type = "mmpretrain.IPERunner"

calibration = dict(temperature=True, anchors=True, top_k=10)

default_hooks = dict(
    runtime_info=dict(type="DeferredInfoHook"),
    logger=dict(type="BriefLoggerHook", interval=100),
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=2),
    preference=dict(type="TextPreferenceHook", preference=None),
    visualization=dict(type="VisualizationHook", enable=False),
)
# The host runs ahead of a GPU between log lines, so only a long mean gives a step's true time.
log_processor = dict(
    window_size=100, custom_cfg=[dict(data_src="time", method_name="mean", window_size="epoch")]
)
visualizer = dict(type="UniversalVisualizer", vis_backends=[dict(type="LocalVisBackend")])

env_cfg = dict(
    cudnn_benchmark=True, mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend="nccl")
)
randomness = dict(seed=0, deterministic=False)
log_level = "INFO"
load_from = None
resume = False
