"""The built-in functions of MySQL and MariaDB that only compute.

A name that is not built in means a stored function, so each server has only its own.
"""

_TEXT = """
    ascii bin bit_length char char_length character_length charset coercibility collation concat concat_ws
    conv convert crc32 elt export_set extractvalue field find_in_set format from_base64 hex insert instr
    lcase left length locate lower lpad ltrim make_set match md5 mid oct octet_length ord position quote
    regexp_instr regexp_replace regexp_substr repeat replace reverse right rpad rtrim sha sha1 sha2 soundex
    space strcmp substr substring substring_index to_base64 ucase unhex upper inet_aton inet_ntoa inet6_aton
    inet6_ntoa is_ipv4 is_ipv6 is_ipv4_mapped aes_decrypt aes_encrypt compress uncompress weight_string
"""
_NUMBERS = """
    abs acos asin atan atan2 bit_count ceil ceiling cos cot degrees exp floor ln log log10 log2 pi pow power
    radians rand round sign sin sqrt tan truncate
"""
_TIMES = """
    adddate addtime convert_tz curdate current_date curtime date date_add date_format date_sub datediff day
    dayname dayofmonth dayofweek dayofyear extract from_days from_unixtime get_format hour last_day makedate
    maketime microsecond minute month monthname now period_add period_diff quarter sec_to_time str_to_date
    subdate subtime sysdate time_format time_to_sec timediff timestampadd timestampdiff to_days to_seconds
    unix_timestamp utc_date utc_time utc_timestamp week weekday weekofyear year yearweek
"""
_GROUPS = """
    avg bit_and bit_or bit_xor count group_concat max min std stddev stddev_pop stddev_samp sum var_pop
    var_samp variance cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank
    row_number
"""
_JSON = """
    json_array json_array_append json_array_insert json_arrayagg json_contains json_contains_path json_depth
    json_extract json_insert json_keys json_length json_merge_patch json_merge_preserve json_object
    json_objectagg json_overlaps json_pretty json_quote json_remove json_replace json_search json_set
    json_merge json_table json_type json_unquote json_valid json_value
"""
_SHAPES = """
    linestring mbrcontains mbrintersects mbrwithin point polygon st_area st_asbinary st_asgeojson st_astext
    st_aswkb st_aswkt st_buffer st_centroid st_contains st_convexhull st_difference st_distance
    st_distance_sphere st_envelope st_equals st_geometrytype st_geomfromgeojson st_geomfromtext st_geomfromwkb
    st_intersection st_intersects st_length st_overlaps st_pointfromtext st_srid st_touches st_union st_within
    st_x st_y
"""
_OTHERS = "current_role current_user database default if ifnull isnull schema session_user user uuid version"

COMMON = frozenset(" ".join([_TEXT, _NUMBERS, _TIMES, _GROUPS, _JSON, _SHAPES, _OTHERS]).split())
MARIADB = frozenset({
    *("add_months", "chr", "json_exists", "json_query", "median", "natural_sort_key", "nvl", "nvl2"),
    *("percentile_cont", "percentile_disc", "to_char", "json_compact", "json_detailed", "json_equals"),
    *("json_normalize", "lengthb", "sformat"),
})  # fmt: skip
MYSQL = frozenset({
    *("any_value", "bin_to_uuid", "is_uuid", "regexp_like", "uuid_to_bin", "json_schema_valid"),
    *("json_storage_size", "st_geohash", "st_isvalid", "st_latitude", "st_longitude", "format_bytes"),
})  # fmt: skip
