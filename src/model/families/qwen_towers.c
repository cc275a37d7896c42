/* Qwen's vision towers: fused qkv, a RoPE over height and width, and an MLP that merges 2 x 2 patches into a token. */
#include "model/vision.h"

static void read_common(qn_dims *dims, qn_settings *config, const char *width_key) {
    dims->layers = qn_setting_size(config, "depth", dims->layers);
    dims->hidden = qn_setting_size(config, width_key, dims->hidden);
    dims->heads = dims->kv_heads =
        qn_setting_size(config, "num_attention_heads", qn_setting_size(config, "num_heads", 16));
    dims->head_dim = dims->hidden / dims->heads;
    dims->patches.frames = qn_setting_size(config, "temporal_patch_size", 2);
    dims->patches.merge = qn_setting_size(config, "spatial_merge_size", 2);
    qn_vision_read_activation(dims, config, "hidden_act");
    qn_setting_expect(config, "in_channels", "3");
    qn_setting_expect(config, "head_dim", "null");
}

static void read_qwen2(qn_dims *dims, qn_settings *config) {
    read_common(dims, config, "embed_dim");
    dims->mlp = dims->hidden * qn_setting_size(config, "mlp_ratio", 4);
}

static void read_qwen2_5(qn_dims *dims, qn_settings *config) {
    read_common(dims, config, "hidden_size");
    dims->mlp = qn_setting_size(config, "intermediate_size", 3420);
    if (!(dims->patches.tile = qn_setting_size(config, "window_size", 112) / dims->patches.merge / dims->patches.side))
        qn_setting_refuse(config, QUERN_EINPUT, "window_size", "which is smaller than a token; mend it");
}

static void read_qwen2_5_layer(qn_dims *dims, qn_settings *config, size_t layer) {
    static const char key[] = "fullatt_block_indexes";
    if (qn_json_get(config->object, key) ? qn_layer_is_listed(config, key, layer) : layer < 32 && layer % 8 == 7)
        dims->patches.tile = 0;
}

static void read_qwen3_5(qn_dims *dims, qn_settings *config) {
    read_common(dims, config, "hidden_size");
    dims->mlp = qn_setting_size(config, "intermediate_size", 4304);
    dims->patches.positions = qn_setting_size(config, "num_position_embeddings", 2304);
    qn_setting_expect(config, "deepstack_visual_indexes", "[]"); /* which only vLLM honours */
}

#define TOWER                                                                                                          \
    .words = "visual", .stem = "visual.blocks", .sight = QN_SIGHT_BOUNDED, .entry = QN_CONVOLVED_PATCHES,              \
    .exit = QN_MERGER
#define NAMES                                                                                                          \
    [QN_PATCH_KERNEL] = "visual.patch_embed.proj", [QN_MIX_NORM] = "norm1", [QN_QKV] = "attn.qkv",                     \
    [QN_O] = "attn.proj", [QN_FEED_NORM] = "norm2"
#define MERGER                                                                                                         \
    [QN_MERGE_NORM] = "visual.merger.ln_q", [QN_MERGE_UP] = "visual.merger.mlp.0",                                     \
    [QN_MERGE_DOWN] = "visual.merger.mlp.2"
#define TRAITS (QN_ATTENTION | QN_BIDIRECTIONAL | QN_FUSED_QKV | QN_MLP | QN_QKV_BIAS | QN_OUTPUT_BIAS | QN_MLP_BIAS)
#define DEFAULTS .norm_epsilon = 1e-6f, .rope = {.axes = QN_AXES_IN_HALVES}

const qn_tower_family qn_tower_qwen2_vl = {
    TOWER,
    .norm_class = "LayerNorm",
    .token = 151655,
    .names = {NAMES, MERGER, [QN_UP] = "mlp.fc1", [QN_DOWN] = "mlp.fc2"},
    .defaults = {TRAITS | QN_PLAIN_MLP | QN_LAYER_NORMS, DEFAULTS, .activation = QN_QUICK_GELU, .layers = 32,
                 .hidden = 1280, .patches = {.side = 14}},
    .read = read_qwen2,
};

const qn_tower_family qn_tower_qwen2_5_vl = {
    TOWER,
    .norm_class = "Qwen2_5_VLRMSNorm",
    .token = 151655,
    .names = {NAMES, MERGER, [QN_GATE] = "mlp.gate_proj", [QN_UP] = "mlp.up_proj", [QN_DOWN] = "mlp.down_proj"},
    .defaults = {TRAITS, DEFAULTS, .activation = QN_SILU, .layers = 32, .hidden = 3584, .patches = {.side = 14}},
    .read = read_qwen2_5,
    .read_layer = read_qwen2_5_layer,
};

const qn_tower_family qn_tower_qwen3_5 = {
    TOWER,
    .norm_class = "LayerNorm",
    .token = 248056,
    .names = {NAMES, [QN_GRID_TABLE] = "visual.pos_embed", [QN_UP] = "mlp.linear_fc1", [QN_DOWN] = "mlp.linear_fc2",
              [QN_MERGE_NORM] = "visual.merger.norm", [QN_MERGE_UP] = "visual.merger.linear_fc1",
              [QN_MERGE_DOWN] = "visual.merger.linear_fc2"},
    .defaults = {TRAITS | QN_PLAIN_MLP | QN_LAYER_NORMS | QN_CONV_BIAS | QN_POSITION_GRID, DEFAULTS,
                 .activation = QN_GELU_TANH, .layers = 27, .hidden = 1152, .patches = {.side = 16}},
    .read = read_qwen3_5,
};
