/* The data files of a folder. */
#ifndef QN_DATA_CONTAINERS_LISTING_H
#define QN_DATA_CONTAINERS_LISTING_H

#include "base/monitor.h"

/* Gives at least one path, sorted and from all subfolders, and warns of what is left out, but for pictures that rows
 * may name. The caller frees `paths`. */
qn_status qn_list_data_files(qn_strings *paths, const char *folder, bool takes_pictures, qn_monitor *monitor,
                             qn_error *err);
/* Names the paths, if there are any, as being `what`. */
qn_status qn_warn_of_skipped(qn_strings *skipped, const char *folder, const char *what, qn_monitor *monitor,
                             qn_error *err);

#endif
