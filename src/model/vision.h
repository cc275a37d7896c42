/* A vision tower that quern runs. It is a second stack of layers: the first embeds the patches, the last makes tokens
 * of them, and those between are of the same slots and blocks as the decoder's. */
#ifndef QN_MODEL_VISION_H
#define QN_MODEL_VISION_H

#include "model/model.h"

/* What config.json says of pictures. It has no kind if quern cannot run the tower. */
qn_sight qn_vision_sight(const qn_config *config);

/* A step of opening, between assuming the annexes' modules and listing the described ones. If the family has a tower,
 * and both config.json and the tensors fit it, this fills `model->tower` and drops the modules that were assumed for
 * it. Otherwise the tower stays an annex like any other, and only a lack of memory is a failure. */
qn_status qn_vision_describe(qn_model *model, qn_error *err);

/* Of a tower's module. */
qn_tensor_name qn_vision_name(const qn_tower *tower, const qn_layer *layer, qn_slot_id slot);

/* For the towers' readers. Sets the activation that the key names, if it is there. */
void qn_vision_read_activation(qn_dims *dims, qn_settings *config, const char *key);

#endif
